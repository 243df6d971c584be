<!-- A seven-joint arm with a shut gripper, and a puck to push. The world's x points away from the base, and z up. -->
<mujoco model="push">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <joint armature="0.05" damping="0.5" axis="0 0 1" range="-2.9 2.9"/>
    <geom type="capsule" rgba="0.82 0.83 0.86 1"/>
    <default class="hub">
      <geom type="cylinder" zaxis="0 1 0" rgba="0.24 0.33 0.5 1"/>
    </default>
    <default class="hand">
      <geom type="box" rgba="0.3 0.31 0.34 1"/>
      <joint type="slide" range="0 0.04"/>
      <default class="pad">
        <geom size="0.008 0.004 0.018" mass="0.01" friction="1.5 0.02" condim="4" priority="1" rgba="0.12 0.12 0.13 1"/>
      </default>
    </default>
    <default class="sliding">
      <geom friction="0.5 0.005 0.0001"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" class="sliding" type="plane" size="2 2 0.1"/>
    <camera name="overview" pos="1.2 -0.8 0.9" xyaxes="0.7526 0.6585 0 -0.4112 0.47 0.781" fovy="45" resolution="320 240"/>
    <body name="base">
      <geom type="cylinder" pos="0 0 0.06" size="0.07 0.06" mass="4" rgba="0.3 0.31 0.34 1"/>
      <body name="link1" pos="0 0 0.12">
        <joint name="joint1"/>
        <geom fromto="0 0 0.06 0 0 0.16" size="0.055" mass="3"/>
        <body name="link2" pos="0 0 0.21">
          <joint name="joint2" axis="0 1 0" range="-1.8 1.8"/>
          <geom fromto="0 0 0 0 0 0.3" size="0.05" mass="2.5"/>
          <geom class="hub" size="0.055 0.06" mass="1"/>
          <body name="link3" pos="0 0 0.3">
            <joint name="joint3"/>
            <geom fromto="0 0 0.02 0 0 0.12" size="0.045" mass="1.5"/>
            <body name="link4" pos="0 0 0.14">
              <joint name="joint4" axis="0 1 0" range="-0.1 2.9"/>
              <geom fromto="0 0 0 0 0 0.28" size="0.04" mass="1.8"/>
              <geom class="hub" size="0.048 0.05" mass="0.8"/>
              <body name="link5" pos="0 0 0.28">
                <joint name="joint5"/>
                <geom fromto="0 0 0.02 0 0 0.1" size="0.038" mass="1"/>
                <body name="link6" pos="0 0 0.12">
                  <joint name="joint6" axis="0 1 0" range="-2.2 2.2"/>
                  <geom fromto="0 0 0 0 0 0.07" size="0.035" mass="0.6"/>
                  <geom class="hub" size="0.04 0.04" mass="0.5"/>
                  <body name="link7" pos="0 0 0.08">
                    <joint name="joint7"/>
                    <geom type="cylinder" fromto="0 0 0 0 0 0.03" size="0.04" mass="0.3"/>
                    <body pos="0 0 0.03" childclass="hand">
                      <geom pos="0 0 0.015" size="0.03 0.065 0.015" mass="0.4"/>
                      <site name="tool" pos="0 0 0.1"/>
                      <body name="left_finger">
                        <joint name="left_finger" axis="0 1 0"/>
                        <geom pos="0 0.01 0.07" size="0.008 0.006 0.04" mass="0.05"/>
                        <geom class="pad" pos="0 0.004 0.1"/>
                      </body>
                      <body name="right_finger">
                        <joint name="right_finger" axis="0 -1 0"/>
                        <geom pos="0 -0.01 0.07" size="0.008 0.006 0.04" mass="0.05"/>
                        <geom class="pad" pos="0 -0.004 0.1"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="puck" pos="0.47 0 0.02">
      <freejoint/>
      <geom name="puck" class="sliding" type="cylinder" size="0.035 0.02" mass="0.2" rgba="0.85 0.33 0.1 1"/>
    </body>
  </worldbody>

  <contact>
    <exclude body1="left_finger" body2="right_finger"/>
  </contact>
  <equality>
    <joint joint1="left_finger" joint2="right_finger"/>
  </equality>
  <actuator>
    <motor joint="joint1" ctrlrange="-80 80"/>
    <motor joint="joint2" ctrlrange="-80 80"/>
    <motor joint="joint3" ctrlrange="-60 60"/>
    <motor joint="joint4" ctrlrange="-60 60"/>
    <motor joint="joint5" ctrlrange="-20 20"/>
    <motor joint="joint6" ctrlrange="-20 20"/>
    <motor joint="joint7" ctrlrange="-10 10"/>
    <position joint="left_finger" kp="800" kv="20" forcerange="-30 30"/>
  </actuator>
  <keyframe>
    <!-- The tool stands at (0.36, 0, 0.03) and points down. -->
    <key qpos="0 0.797194687 0 2.231094365 0 0.113303601 0  0 0  0.47 0 0.02 1 0 0 0"/>
  </keyframe>
</mujoco>
