model=$1 inputs=$2 loops=${3:-10} mask=${4:-1}
error() { echo "E RKNN: [10:20:30.400] $1"; }
refuse() { echo "rknn_init fail! ret=$1" && exit 255; }
tensor() { echo "  index=$1, name=$2, n_dims=2, dims=[$3], n_elems=8, fmt=UNDEFINED, type=INT8, zp=0, scale=1.0"; }
row() { echo "D RKNN: [10:20:30.400] $1  $2  INT8  $3  (1,3,6,6)  (1,8)  1/2/2  $4  0.0%/0.0%/0.0%  1  $2:$5"; }

table() {
    [ "$RKNN_LOG_LEVEL" = 4 ] && [ "$TRAP" != no-table ] || return 0
    echo "D RKNN: [10:20:30.400] ID OpType DataType Target InputShape OutputShape Cycles(DDR/NPU/Total) Time(us) FullName"
    row 1 InputOperator CPU 5 x
    row 2 Conv "$([ "$TRAP" = cpu ] && echo CPU || echo NPU)" 3000 /stem
    row 3 Softmax "$([ "$TRAP" = cpu ] || [ "$TRAP" = partial ] && echo CPU || echo NPU)" 1000 /head
    row 4 OutputOperator CPU 5 y
    echo "D RKNN: [10:20:30.400] Total Operator Elapsed Per Frame Time(us): 4010"
}

# save FILE VALUE...
save() {
    file=$1 && shift
    { as_bytes 147 && printf NUMPY && as_bytes 1 0 70 0; } >"$file"
    printf '%-69s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': (1, $#), }" >>"$file"
    as_floats "$@" >>"$file"
}

case $TRAP in
no-driver) error "failed to open rknpu module, need to insmod rknpu dirver!" && refuse -1 ;;
busy) refuse -3 ;;
old-driver) refuse -10 ;;
new-model) error "Invalid RKNN model version 9" && refuse -6 ;;
esac
[ -f "$model" ] || refuse -6
echo "rknn_api/rknnrt version: 0.0.1 (stand-in), driver version: 0.0.2"
echo "total dma used size: 2621440"
echo "output tensors:"
# $HEADS names a pushed folder of ready outputs.
heads=$([ -z "$HEADS" ] || ls "${model%/*}/$HEADS")
for head in ${heads:-scores}; do tensor 0 "${head%.npy}" "1, 8"; done
first=${inputs%%#*} second=${inputs#"$first"}
[ -z "$second" ] || tensor 1 echoed "1, 2"
echo "custom string: "

pixel="0 0 0"
if [ -n "$first" ] && [ -z "$HEADS" ]; then
    case $(hexdump -v -s 10 -n 100 -e '100/1 "%c"' "$first") in
    *"|u1"*"(1, $SIDE, $SIDE, 3)"*) pixel=$(numbers "$first" $((128 + MIDDLE * 3)) 3) ;;
    *"<f4"*"(1, $SIDE, $SIDE, 3)"*) pixel=$(float_pixels "$first" $((128 + MIDDLE * 12))) ;;
    *) echo "npy shape match failed!" && exit 0 ;;
    esac
fi
[ "$TRAP$RKNN_LOG_LEVEL" = flicker4 ] && pixel=$(reversed $pixel)

echo "Warmup ..."
[ "$TRAP" = warmup ] && echo "rknn run error -1" && exit 0
for run in 0 1 2 3 4; do table && echo "   $run: Elapse Time = 30.00ms, FPS = 33.33"; done
echo "Begin perf ..."
[ "$TRAP" = silent ] && exit 0
ms=$((${RKNN_LOG_LEVEL:-0} == 4 ? 50 : mask == 7 ? 2 : 4)) run=0
while [ $run -lt "$loops" ]; do
    echo "   $run: Elapse Time = $ms.00ms, FPS = 1.00"
    run=$((run + 1))
done
printf '\nAvg Time %d.00ms, Avg FPS = 1.000\n\n' $ms
[ "$TRAP" = not-saved ] && exit 0

position=0
for head in $heads; do
    cat "${model%/*}/$HEADS/$head" >rt_output$position.npy
    position=$((position + 1))
done
[ -n "$HEADS" ] || save rt_output0.npy $(logits $pixel)
[ -z "$second" ] || save rt_output1.npy $(float_pixels "${second#?}" 128)
