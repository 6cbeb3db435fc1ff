runs=50 warmup=1 stretch=2 delegate= layer= shape= values= saved= graph= unknown= library= profile= xnnpack_first= cache=
echo "INFO: STARTING!"
for flag; do
    value=${flag#*=}
    case $flag in
    --help) die 1 "ERROR: usage: --graph --num_runs --input_layer_value_files $([ "$TRAP" = old ] || echo --output_filepath)" ;;
    --graph=*) graph=$value ;;
    --num_runs=*) runs=$value ;;
    --warmup_runs=*) warmup=$value ;;
    --min_secs=0 | --warmup_min_secs=0) stretch=$((stretch - 1)) ;;
    --max_secs=* | --num_threads=* | --use_xnnpack=false | --print_postinvoke_state=*) ;;
    --use_xnnpack=true) [ -z "$delegate" ] && xnnpack_first=yes ;;
    --enable_op_profiling=true) profile=yes ;;
    --external_delegate_options=*) echo "INFO: External delegate options: [$value]" && cache=${value#*cache_file_path:} ;;
    --external_delegate_path=*) case $value in /usr/lib/lib*_delegate.so) delegate=EXTERNAL library=$value ;; esac ;;
    --use_nnapi=true) delegate=NNAPI ;;
    --input_layer=*) layer=$value ;;
    --input_layer_shape=*) shape=$value ;;
    --input_layer_value_files=*) values=$value ;;
    --output_filepath=*) if [ "$TRAP" = old ]; then unknown=$flag; else saved=$value; fi ;;
    *) unknown=$flag ;;
    esac
done
[ -n "$unknown" ] && echo "WARN: Unconsumed cmdline flags: $unknown"
[ -f "$graph" ] || die 1 "ERROR: Benchmarking failed."
[ $stretch = 0 ] || runs=$((runs + 300))
[ "$USE_GPU_INFERENCE" = 0 ] || die 1 "the stand-in was left to choose between GPU and NPU"

pixel="0 0 0"
if [ -n "$values" ]; then
    file=${values##*:}
    [ "$(echo "${values%:*}" | awk '{ gsub(/::/, ""); print index($0, ":") }')" = 0 ] ||
        die 1 "ERROR: $values contains more than one delimiter."
    [ -n "$layer" ] && [ "$shape" = "1,$SIDE,$SIDE,3" ] || die 1 "ERROR: Input tensor #0 should have 4 dimensions!"
    [ "$(size_of "$file")" = $((SIDE * SIDE * 3)) ] || die 134 "FATAL: The size of $file is wrong."
    pixel=$(numbers "$file" $((MIDDLE * 3)) 3)
fi

# Each later input may fare worse than the first.
[ "$TRAP" = later ] && [ "$values" != "${values%1.bin}" ] && TRAP=refused
[ -n "$xnnpack_first" ] && TRAP=refused
case $library-$TRAP in
*ethosu*-no-npu) die 1 "ERROR: Failed to create ethos_u driver.
ERROR: Failed to apply EXTERNAL delegate.
ERROR: Benchmarking failed." ;;
*-busy) die 1 "open: Device or resource busy
ERROR: Benchmarking failed." ;;
esac
case $library in *ethosu*) [ -z "$cache" ] || : >"$cache/0" || die 1 "ERROR: Benchmarking failed." ;; esac
case $TRAP in refused) taken="0 nodes delegated out of 33" ;; partial) taken="1 nodes delegated out of 33" ;; *) taken="1 nodes delegated out of 1" ;; esac
case $library in
*ethosu*) echo "INFO: EthosuDelegate: $taken nodes with ${taken%% *} partitions." ;;
*neutron*) echo "INFO: NeutronDelegate delegate: $taken nodes with ${taken%% *} partitions." ;;
*vx*) [ "$TRAP" = partial ] && echo "ERROR: hybrid data type is not supported in conv2d." >&2 ;;
esac

applied="INFO: Explicitly applied ${delegate:-XNNPACK} delegate, and the model graph will be"
us=3000
case ${delegate:-cpu}-$TRAP in
cpu-*) us=40000 && echo "$applied completely executed by the delegate." ;;
*-refused) us=40000 && echo "INFO: Though $delegate delegate is explicitly applied, the model graph will not be executed by the delegate." ;;
*-partial) echo "$applied partially executed by the delegate w/ 2 delegate kernels." ;;
*) echo "$applied completely executed by the delegate." ;;
esac
echo "W [HandleLayoutInfer:281]Op 162: default layout inference pass." >&2
[ "$TRAP" = verify ] && echo "ERROR: Failed to verify graph" >&2 && crash

summary() {
    if [ "$1" = 0 ]; then echo "INFO: count=0"
    elif [ "$1" = 1 ]; then echo "INFO: count=1 curr=$2"
    else echo "INFO: count=$1 first=$2 curr=$us min=$((us - 100)) max=$2 avg=$((($2 + us * ($1 - 1)) / $1)) std=9"; fi
}
summary "$warmup" 2900000
summary "$runs" $((warmup ? us : 2900000))
[ "$TRAP" = invoke ] && echo "ERROR: Node number 31 (Vx Delegate) failed to invoke." >&2
echo "INFO: Inference timings in us: Init: 12000, First inference: 2900000, Warmup (avg): 1e+06, Inference (avg): $us"
[ "$TRAP" = invoke ] && die 1 "ERROR: Benchmarking failed."
echo "INFO: Memory footprint delta from the start of the tool (MB): init=4.5 overall=12.25"
if [ -n "$profile" ]; then
    row() { printf '\t%24s\t%s\t%s\t50.000%%\t50.000%%\t0.000\t1\t%s\n' "$1" "$2" "$2" "$3"; }
    echo "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:"
    echo "======== Run Order ========"
    printf '\t[node type]\t[first]\t[avg ms]\t[%%]\t[cdf%%]\t[mem KB]\t[times called]\t[Name]\n'
    row "Vx Delegate" 2.250 "[features]:31"
    row CONV_2D 0.750 "[scores]:30"
    printf '\n======== Top by Computation Time ========\n'
fi
if [ -n "$saved" ] && [ -n "$OUTPUTS" ]; then
    cp "$OUTPUTS" "$saved"
elif [ -n "$saved" ] && [ "$TRAP" != unwritable ]; then
    { [ "$TRAP" = two-outputs ] && as_floats 7 9; as_bytes $(logits $pixel); } >"$saved"
fi
exit 0
