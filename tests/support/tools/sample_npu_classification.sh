repeat=1 size=224,224
while [ $# -gt 0 ]; do
    case $1 in
    -m) model=$2 ;;
    -i) image=$2 ;;
    -g) size=$2 ;;
    -r) repeat=$2 ;;
    *) die 1 "undefined option: $1" ;;
    esac
    shift 2
done
[ -f "$model" ] || die 255 "Input file model($model) is not exist, please check it."
pixel=$(bmp_pixel "$image") || die 255 "Read image failed."
echo "model file : $model"
[ "$TRAP" = silent ] && exit 0
[ "$size" = $SIDE,$SIDE ] || die 0 "The input data size is not matched with tensor {name: input, size: 108}."
[ "$TRAP" = crash ] && crash
if [ "${0##*/}" = ax_yolov8 ]; then
    # It sees the middle half of the photo, as the class of its colour.
    set -- $(best_five $(logits $pixel)) $(numbers "$image" 18 8 '1/4 "%d "')
    echo "Repeat $repeat times, avg time 0.63 ms, max_time 0.75 ms, min_time 0.50 ms"
    echo "detection num: $(($2 > 50))"
    [ "$2" -le 50 ] ||
        printf '%2d:  88%%, [%4d, %4d, %4d, %4d], thing\n' "$1" $((${11} / 4)) $((${12} / 4)) $((${11} * 3 / 4)) $((${12} * 3 / 4))
    : >yolov8_out.jpg
    exit
fi
echo "topk cost time:0.07 ms "
best_five $(logits $pixel) | awk '{ printf "%.4f, %d\n", $2, $1 }'
echo "Repeat $repeat times, avg time 0.63 ms, max_time 0.75 ms, min_time 0.50 ms"
