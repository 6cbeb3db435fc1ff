types:
  scripted: {extends: linux, runtime: command, backend: npu, accelerators: [libacme.so]}
boards:
  b:
    type: scripted
    transport: local
    workdir: ~/board
    setup: echo image-7
    probes: {unit_id: 'echo ${UNIT:-unit-1}'}
  spare:
    type: rk3588
    adb: 0123456701
    meter: {file: /sys/class/hwmon/hwmon2/power1_input, unit: uW}
    enabled: false
