<!-- The physics of the built-in scenes. Bodies are scaled so that a typical one measures 70 mm. -->
<mujoco>
  <compiler usethread="false"/>
  <option timestep="0.004" iterations="20" ls_iterations="10" tolerance="1e-6" sleep_tolerance="0.003">
    <flag sleep="enable" sensor="disable" actuation="disable" equality="disable" limit="disable"/>
  </option>
  <default>
    <!-- Without rolling friction, and so six contact dimensions, round bodies never stop. -->
    <geom condim="3" friction="0.5 0.005 0.004" solref="0.008 1" solimp="0.98 0.99 0.001"/>
    <mesh inertia="convex"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
  </worldbody>
</mujoco>
