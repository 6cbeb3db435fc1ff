repeat=1 warmup=1 vnpu=Disable affinity=0b001 inputs= outputs= list=
while [ $# -gt 0 ]; do
    case $1=$2 in
    -m=*) model=$2 ;;
    -r=[1-9]*) repeat=$2 ;;
    -w=*) warmup=$2 ;;
    -v=0) ;;
    -v=1) vnpu=STD ;;
    -v=2) vnpu=BigLittle ;;
    -a=[1-7]) affinity=0b$(($2 / 4))$(($2 / 2 % 2))$(($2 % 2)) ;;
    -i=*) inputs=$2 ;;
    -o=*) outputs=$2 ;;
    -l=*) list=$2 ;;
    *) die 1 "undefined option or value: $1 $2" ;;
    esac
    shift 2
done
[ -f "$model" ] || die 255 "[ERROR] Model file {$model} is not exists."
echo "ERROR,Func(__syslog_parma_cfg_get), NOT find = '/etc/ax_syslog.conf'"
[ "$TRAP" = hang ] && sleep 60

if [ -z "$inputs$outputs$list" ]; then
    printf '%12s: %s\n' model "$model" type "1 Core" vnpu $vnpu affinity $affinity warmup "$warmup" \
        repeat "$repeat" batch "{ auto: 1 }" "pulsar2 ver" "0.0 stand-in" "engine ver" "V0.1 Jan 1 10:20:30" \
        "tool ver" 0.0.2 "cmm size" "123456 Bytes"
    [ "$TRAP" = warmup ] && die 255 "[ERROR] Run model in warmup failed."
else
    [ -d "$inputs" ] && [ -d "$outputs" ] && [ -f "$list" ] || die 255 "[ERROR] -i, -o and -l come together."
    while read -r line; do
        file=$inputs/$line/${TENSOR:-input}.bin
        [ -f "$file" ] && [ "$(size_of "$file")" = $((SIDE * SIDE * 3)) ] || die 255 "[ERROR] Feed stimulus failed."
        [ "$TRAP$line" = save0 ] && echo "[ERROR] Save stimulus failed." >&2 && continue
        # The model was compiled for BGR.
        as_floats $(logits $(reversed $(numbers "$file" $((MIDDLE * 3)) 3))) >"$outputs/$line/scores_0.bin"
        [ -n "$SECOND" ] && features=$(numbers "$inputs/$line/$SECOND.bin" 0 2)
        [ -n "$TENSOR" ] && [ "$TRAP" != one-output ] && as_floats ${features:-7 9} >"$outputs/$line/features.bin"
    done <"$list"
    echo " infer model, total 1/1. Done."
    echo " min =   9.000 ms   max =   9.000 ms   avg =   9.000 ms"
    exit
fi
echo "  min =   0.500 ms   max =   0.750 ms   avg =   0.625 ms"
