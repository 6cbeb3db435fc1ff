# Hailo's hailortcli. It measures throughput and latency in separate passes, and runs nowhere but on the NPU.
backends: [npu]
formats: [hef]
gives: [throughput]

# From HailoRT 5, `run` refuses a device that is not integrated.
command: |
  version=$({tool} --version) || exit; echo "$version"
  case $version in
  *"version 4."*) {tool} run {model} --dont-show-progress -t 2 &&
      {tool} run {model} --dont-show-progress --measure-latency -c {repeat} ;;
  *) {tool} run2 -t 2 set-net {model} && {tool} run2 -t 2 --measure-latency set-net {model} ;;
  esac

# These read `run`, `run2` and `benchmark`. A progress line counts only at 100%, and a later summary wins.
parse:
  mean: '(?:^ *HW Latency: |100% \|.*HW Latency: |hw latency: |^Latency \(hw\) += )([\d.]+) ms'
  npu: 'FPS[: ]|fps: |[Ll]atency(?: \(hw\) +=|:) \d'
  metrics:
    throughput: '(?:^ *(?:\S+: )?FPS: | fps: |\(streaming\) += |streaming mode\n(?:.*\n){0,4}?.*100% \|.*FPS: )([\d.]+)\s'
    hw_throughput:
      pattern: '(?:\(hw_only\) += |(?i:hw.only) mode\n.*100% \|.*FPS: )([\d.]+)\s'
      unit: 1/s
    power: '\(average\) += ([\d.]+) W'
status: '\b(HAILO_\w+\(\d+\))'
count: '(?:Frames count: |100% \| )(\d+)(?: \||\n) *HW Latency'
versions:
  tool: 'HailoRT-CLI version ([\d.]+)\s'
  firmware: 'Firmware Version: ([\d.]+)\s'

facts:
  max power W: '\(max\) += ([\d.]+) W'
  frames: 'Frames count: (\d+)\s'
  # From `fw-control identify` and `parse-hef`.
  architecture: '(?:Device Architecture|HEF was compiled for|HEF Compatible for): (.+)'
counted_facts:
  inputs: '^ *Input +\S+ \w+,'
  outputs: '^ *Output +\S+ \w+,'
