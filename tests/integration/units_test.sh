#!/bin/bash
# units_test.sh BUILD_DIR SOURCE_DIR
# Checks the installed systemd units, and the script that picks their instances.
build=$1 source=$2
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
trap 'rm -rf "$scratch"' EXIT

DESTDIR=$scratch/root meson install -C "$build" --no-rebuild --quiet
picker=$(find "$scratch/root" -name kcached-gpus)
units=$(find "$scratch/root" -type d -name systemd)
sed -Ei "s|^ExecStart=-?\"|&$scratch/root|" "$units"/*/*.service

# verify system|user
verify() {
    needs systemd-analyze
    local files=("$units/$1"/*) complaints
    complaints=$(systemd-analyze "--$1" verify --man=no "${files[@]/@./@0.}" 2>&1) || { echo "$complaints" && false; }
    # It exits with 0 after a misspelt directive, and also complains of this machine's own units.
    same "$(grep kcache <<<"$complaints" || true)" ""
}

the_system_units_verify() { verify system; }

the_user_units_verify() { verify user; }

the_daemons_exposure_is_at_most_2_5() {
    needs systemd-analyze
    [[ $(systemd-analyze --help) == *--offline* ]] || skip
    systemd-analyze security --offline=true --threshold=25 "$units/system/kcached@.service" | tail -n 1
}

# pick PROBE-STATUS [PROBE-LINE...]: prints the starts and stops that the script asks for.
# $ACTIVE and $ENABLED name the sockets that are so.
pick() {
    local folder
    folder=$(mktemp -d -p "$scratch")
    cp "$picker" "$folder"
    printf '#!/bin/sh\nprintf "%s"\nexit %d\n' "$(printf '%s\\n' "${@:2}")" "$1" >"$folder/kcached-probe"
    cat >"$folder/systemctl" <<'SCRIPT'
#!/bin/bash
case $* in
*list-units*) for unit in $ACTIVE; do echo "$unit loaded active listening kcache socket"; done ;;
*is-enabled*) [[ $ENABLED == "${*: -1}" ]] ;;
*) echo "$*" >&3 ;;
esac
SCRIPT
    chmod +x "$folder"/*
    PATH=$folder:$PATH "$folder/kcached-gpus" --system 3>&1 >/dev/null
}

each_gpu_gets_a_socket() {
    same "$(pick 0 '80 GPU-aa Test GPU' '90 GPU-bb Test GPU')" "--system start kcached@0.socket kcached@1.socket"
}

a_machine_without_a_gpu_gets_one_socket() {
    same "$(pick 0)" "--system start kcached@none.socket"
}

a_broken_driver_fails_the_search_and_changes_nothing() {
    same "$(ACTIVE=kcached@0.socket pick 1 'no good' 2>&1 || echo failed)" $'cannot list the GPUs: no good\nfailed'
}

a_socket_whose_gpu_has_gone_closes_unless_it_is_enabled() {
    export ACTIVE="kcached@0.socket kcached@1.socket kcached@none.socket" ENABLED=kcached@none.socket
    same "$(pick 0 '90 GPU-bb Test GPU')" $'--system --no-block stop kcached@1.socket\n--system start kcached@0.socket'
}

run_tests the_system_units_verify the_user_units_verify the_daemons_exposure_is_at_most_2_5 \
    each_gpu_gets_a_socket a_machine_without_a_gpu_gets_one_socket \
    a_broken_driver_fails_the_search_and_changes_nothing a_socket_whose_gpu_has_gone_closes_unless_it_is_enabled
