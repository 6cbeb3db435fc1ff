types:
  scripted: {extends: linux, runtime: command, probes: {unit_id: echo unit-1, driver: echo 1.0}}
boards:
  b: {type: scripted, transport: local, workdir: ~/board, tags: [nightly], power: {cycle: "true"}}
  spare:
    type: r329
    ssh: {host: r329.example, port: 22, user: root, legacy: true, host_key: strict}
    serial: {port: /dev/ttyUSB0, baud: 115200, user: root, password_env: R329_PASSWORD}
    enabled: false
  shared: {type: sh506, adb: 0123456701, labgrid: {coordinator: "lab.example:20408", place: sh}, enabled: false}
