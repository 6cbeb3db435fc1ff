exec >&2
delegate= library=
while [ $# -gt 0 ]; do
    case $1 in
    --external_delegate_path=*) delegate=EXTERNAL library=$1 && shift && continue ;;
    -a) delegate=NNAPI ;;
    -m) model=$2 ;;
    -i) image=$2 ;;
    -l) labels=$2 ;;
    -c | -w | -t | -r | -b | -s) ;;
    *) die 255 "label_image: invalid option $1" ;;
    esac
    shift 2
done
[ -f "$model" ] || die 255 "ERROR: Failed to mmap model $model"
[ -f "$labels" ] || die 255 "ERROR: Labels file $labels not found"
pixel=$(bmp_pixel "$image") || exit
[ "$TRAP" = refused ] && taken=0 || taken=1
case $library in
*ethosu*) echo "INFO: EthosuDelegate: $taken nodes delegated out of 1 nodes with $taken partitions." ;;
*neutron*) echo "INFO: NeutronDelegate delegate: $taken nodes delegated out of 3 nodes with $taken partitions." ;;
esac
case $delegate-$TRAP in
-*) ;;
*-apply) echo "Failed to apply $delegate delegate." ;;
*) printf 'Applied %s delegate.' "$delegate" ;;
esac
[ "$TRAP" = invoke ] && echo "Failed to invoke tflite!"
echo "invoked "
echo "average time: 3.25 ms "
best_five $(logits $pixel) | awk -v labels="$labels" 'BEGIN { while ((getline line <labels) > 0) name[count++] = line }
    $2 > 0 { print $2 / 255 ": " $1 " " name[$1] }'
