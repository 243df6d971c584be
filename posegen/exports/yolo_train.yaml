# Settings for training model.yaml from scratch, in about 25 minutes on one core. Arguments override them.
imgsz: 160
rect: true
epochs: 24
batch: 32
nbs: 32
cache: ram
workers: 0
val: false  # It still validates after the last epoch.
plots: false
deterministic: false

optimizer: MuSGD
lr0: 0.1
lrf: 0.02
momentum: 0.9
weight_decay: 0.001
warmup_epochs: 0.15
warmup_bias_lr: 0.0

# MuSGD adds a step of SGD to one of Muon, whose length is fixed. With such small gains Muon's leads.
box: 0.02
cls: 0.002
dfl: 0.006
pose: 0.05
kobj: 0.004
rle: 0.004

# A mirrored part is another part, and a turned picture would have other labels.
fliplr: 0.0
degrees: 0.0
mosaic: 0.0
close_mosaic: 0
scale: 0.1
hsv_h: 0.5
hsv_s: 0.2
hsv_v: 0.2
