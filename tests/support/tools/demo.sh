log() { echo "[$1  1/ 2  3: 4: 5.678 ...src/engine.cc:9 Build] $2" >&2; }
found() { (IFS=:; for folder in $LD_LIBRARY_PATH; do [ -f "$folder/$1" ] && exit; done; exit 1); }
top() { best_five $(logits $3) | awk -v labels="$1" -v first="$2" '
    BEGIN { while ((getline line <labels) > 0) name[count++] = substr(line, index(line, " ") + first) }
    first || NR <= 3 { printf "Top%d %s - %f\n", NR - 1 + first, name[$1], $2 / 128 }'; }

# box LABELS PHOTO PIXEL: the middle half of the photo, as the class of its colour.
box() {
    set -- "$1" $(best_five $(logits $3)) $(numbers "$2" 18 8 '1/4 "%d "')
    [ "$3" -gt 50 ] || return 0
    awk -v class="$2" -v type="$type" -v width="${12}" -v height="${13}" 'NR == class + 1 {
        if (type == 1) width = height = 1
        printf "[0] %s - 0.875000 [%f,%f,%f,%f]\n", $0, width / 4, height / 4, width * 0.75, height * 0.75 }' "$1"
}
table() {
    echo "===== Detailed Dispatch Profiler Summary: N/A, Exclude 1 warm-ups ====="
    echo "subgraph nnadapter/any/NCHW NotImpl N/A N/A N/A N/A 45.000 45.000 45.000 45.000 90.00% 0.000 0.00"
    echo "softmax arm/float/NCHW NotImpl axis-1 1x8 N/A 1x8 5.000 5.000 5.000 5.000 10.00% 0.000 0.00"
}

# load MODEL DEVICE
load() {
    found libpaddle_light_api_shared.so || die 127 "demo: error while loading shared libraries"
    if [ -d "$1" ]; then
        [ "$2" = cpu ] || echo "subgraph clusters: $([ "$TRAP" = no-subgraph ] && echo 0 || echo 1)"
        echo "$2" >"$1.nb"
    fi
    [ "$TRAP" != full-api ] || { echo "An internal error occurred in PaddleLite(cxx config)." && exit 255; }
    [ -f "$1.nb" ] || { echo "An internal error occurred in PaddleLite(mobile config)." && exit 255; }
    ms=500
    [ "$2" = cpu ] || [ "$TRAP" = no-subgraph ] && return
    found "lib$2.so" || { log F "Failed to load the nnadapter device HAL library for '$2'" && exit 134; }
    ms=50
    [ "$TRAP" = no-logging ] && return
    log W "Warning: Failed to create a program, No model and cache is provided."
    log I "eeasytech Build."
}

if [ "${0##*/}" = image_classification_demo ]; then
    [ $# = 10 ] || { echo "Usage: ./image_classification_demo model_path mode_type label_path" && exit 255; }
    [ "$(size_of "$4")" = $((224 * 224 * 12)) ] || { echo "Failed to load image file $4" && exit 255; }
    load "$1" "$5"
    for run in 0 1 2 3 4; do echo "iter $run cost: $ms.000000 ms"; done
    echo "warmup: 1 repeat: 5, average: $ms.000000 ms, max: $ms.000000 ms, min: $ms.000000 ms"
    top "$3" 0 "$(float_pixels "$4" $(((112 * 224 + 112) * 12)))"
    echo "Prediction time: $ms.000000 ms"
    exit
fi

[ $# = 9 ] || { echo "Usage: ./demo model_dir config_path dataset_dir" && exit 255; }
load "$1" "$4"
awk -F: -v side=$SIDE 'NF != 2 { bad = 1 } /^(width|height):/ && $2 == side { keys++ }
    /^(mean|std):/ && split($2, v, ",") == 3 && v[1] < 1 { keys++ } END { exit bad || keys != 4 }' "$2" ||
    { echo "Format error at '$2'" && exit 255; }
labels=${2%/*}/$(awk -F: '$1 == "label_list" { print $2 }' "$2")
type=$(awk -F: '$1 == "type" { print $2 }' "$2")
case ${0##*/}=$type in
detection_demo=) echo "Missing the key 'type'!" && exit 255 ;;
detection_demo=*) echo "type: $type" && awk -F: '$1 == "draw_threshold" { print $1 ": " $2 }' "$2" ;;
*) type= ;;
esac
total=$(($(wc -l <"$3/list.txt"))) count=0
while read -r name; do
    echo "[$((count + 1))/$total] Processing $name"
    [ -f "$3/inputs/$name" ] || { echo "$3/inputs/$name not found or readable!" && exit 255; }
    [ "$TRAP$count" = crash2 ] && crash
    pixel=$(bmp_pixel "$3/inputs/$name")
    [ "$TRAP$count" = flicker1 ] && pixel=$(reversed $pixel)
    [ "$TRAP" = profiled ] && table >&2
    if [ -z "$type" ]; then top "$labels" 1 "$pixel"; else box "$labels" "$3/inputs/$name" "$pixel"; fi
    cat "$3/inputs/$name" >"$3/outputs/$name" || exit 255
    time="$((ms + count)).000000 ms"
    if [ "$TRAP" = format-b ]; then echo "Prediction time: $time, avg 1.000000 ms, max $time, min $time"
    else echo "[$count] Preprocess time: 9.000000 ms Prediction time: $time Postprocess time: 8.000000 ms"; fi
    count=$((count + 1))
done <"$3/list.txt"
[ "$TRAP" = format-b ] || echo "Prediction time: avg 1.000000 ms, max $time, min $ms.000000 ms"
echo Done.
