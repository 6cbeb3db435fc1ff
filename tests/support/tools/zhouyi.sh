step() { printf 'Step %s cost %d ms\r\n' "$1" "$2"; }
fail() { echo "[DEMO ERROR] $1"; exit 255; }

printf 'Usage: \r\n    ./zhouyi aipu.bin input.bmp signed\r\n'
[ $# = 3 ] || exit 255
[ "$TRAP" = no-driver ] && fail "AIPU_init_ctx: UMD fails in opening the device"
step "1 init ctx handle" 1
echo >>.launches
launch=$(size_of .launches)
if [ "$TRAP" = too-large ] || { [ "$TRAP" = leak ] && [ "$launch" -gt 2 ] && [ ! -f .reloaded ]; }; then
    fail "AIPU_load_graph_helper: UMD fails in allocating buffers"
fi
[ -f "$1" ] || fail "AIPU_load_graph_helper: no such file"
step "2 load graph" 75
printf '    Model input:  W=%3d, H=%3d, C =3, size=108\r\n' $SIDE $SIDE
case $2 in
*.bmp) pixel=$(reversed $(numbers "$2" $((54 + ((SIDE - 1 - SIDE / 2) * SIDE + SIDE / 2) * 3)) 3)) ;;
*) pixel=$(for value in $(numbers "$2" $((MIDDLE * 3)) 3); do echo $(((value + 127) % 256)); done) ;;
esac
[ "$TRAP$launch" = flicker4 ] && pixel=$(reversed $pixel)
step "5 AIPU_create_job" 0
if [ "$TRAP$launch" = job3 ]; then
    echo "[DEMO ERROR] AIPU_finish_job: the job ended with an exception"
    step "5 AIPU_finish_job" 1
    exit 0
fi
step "5 AIPU_finish_job" $((launch == 1 ? 90 : 20 + launch % 2))
printf 'Decode Result:\r\n'
scores=$(for value in $(logits $pixel); do echo $(($3 ? value : value & 255)); done)
best_five $scores | awk '{ printf "    %d: class %4d, prob %3d; label: entry %d\r\n", NR - 1, $1, $2, $1 - 1 }'
step "5 decode_result" 0
