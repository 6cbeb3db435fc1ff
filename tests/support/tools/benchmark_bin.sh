warmup=0 repeats=1 input= saved= show= memory= backend= shape= model= folder=
for flag; do
    value=${flag#*=}
    case $flag=$TRAP in
    --help=old) die 1 "-show_output_elem" ;;
    --help=*) die 1 "-enable_memory_profile -output_data_path -show_output_elem" ;;
    --output_data_path=*=old) die 1 "ERROR: unknown command line flag 'output_data_path'" ;;
    --output_data_path=*) saved=$value ;;
    --enable_memory_profile=true=*) memory=1 ;;
    --show_output_elem=true=*) show=1 ;;
    --optimized_model_file=*.nb=*) model=$value ;;
    --uncombined_model_dir=*) folder=$value ;;
    --input_shape=*) shape=$value ;;
    --input_data_path=*) input=$value ;;
    --backend=*) backend=$value ;;
    --warmup=*) warmup=$value ;;
    --repeats=*) repeats=$value ;;
    --threads=*) ;;
    *) die 1 "ERROR: unknown command line flag '$flag'" ;;
    esac
done
[ -d "$folder" ] && echo optimised >"$model"
[ -f "$model" ] && [ -n "$backend" ] && [ "$shape" = 1,3,$SIDE,$SIDE ] || die 0 "For detailed usage info: --help"
pixel="1 1 1"
# The model expects ImageNet's normalisation, in planes.
[ -z "$input" ] || pixel=$(awk -v plane=$((SIDE * SIDE)) -v middle=$MIDDLE '
    BEGIN { split("123.675 116.28 103.53", mean, " "); split("58.395 57.12 57.375", std, " ") }
    (NR - 1) % plane == middle { c++; printf "%d ", $1 * std[c] + mean[c] + 0.5 }' "$input")
[ -z "$saved" ] || printf '%s\n' $(logits $pixel) >"$saved"
[ -z "$show" ] || printf '%s\n' $(logits $pixel) | awk '{ print "out[0][" NR - 1 "]:" $1 }'
printf '%s\n' "benchmark_bin version: stand-in" "warmup: $warmup" "repeats: $repeats" "backend: $backend" \
    "======= Perf Info =======" "init  = 15.000" "first = 700.000" "min   = 499.000" "max   = 501.000" "avg   = $((memory ? 900 : 500)).000"
[ -z "$memory" ] || printf '%s\n' "Memory Usage(unit: MB):" "init  = 20.000" "peak  = 36.500"
