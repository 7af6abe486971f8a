#!/bin/bash
# manual_test.sh BUILD_DIR SOURCE_DIR
# Holds the man pages and the completions to what the programs' --help says.
build=$1 source=$2
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
PATH=$build:$PATH
trap 'stop_daemon kcache; rm -rf "$scratch"' EXIT
mkdir -p "$scratch/work/folder"
cd "$scratch/work"
cp "$source/tests/cases/saxpy.cu" .

mapfile -t commands < <(kcache --help | sed -nE '/^Examples?:/q; s/^  ([a-z]+)([,|] ?([a-z]+))? .*/\1 \3/p' | xargs -n 1 | grep -vx nvcc)
((${#commands[@]} >= 6))
# These pass --help on to the compiler.
launchers=(nvcc ptxas)
programs=("${commands[@]/#/kcache }" kcached)

# Examples are left out: they have the flags of other programs too.
flags_of() {
    $1 --help | sed -E '/Examples?:/,$d' | grep -oE -- '--[a-z][a-z-]*' | sort -u
}

# These two print, for each line, the sorted words that Tab offers at its end.
offers_of_bash() {
    local line COMP_WORDS COMP_CWORD COMPREPLY
    # shellcheck source=client/completions/kcache.bash
    . "$source/client/completions/kcache.bash"
    for line; do
        read -ra COMP_WORDS <<<"${line//=/ = }"
        [[ $line != *' ' ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        (
            set +eu
            trap - ERR
            "$(complete -p "${COMP_WORDS[0]}" | cut -d ' ' -f 3)"
            printf '%s\n' "${COMPREPLY[@]}" | sort -u | xargs
        )
    done
}

offers_of_zsh() {
    timeout 60 zsh -f "$source/tests/support/complete.zsh" "$source/client/completions" "$@"
}

# offers_commands_and_flags bash|zsh
offers_commands_and_flags() {
    local offers i
    mapfile -t offers < <("offers_of_$1" "${programs[@]/%/ --}" 'kcache ')
    same "${offers[-1]}" "$(printf '%s\n' "${commands[@]}" "${launchers[@]}" | sort | xargs)"
    for i in "${!programs[@]}"; do
        same "${programs[i]} ${offers[i]}" "${programs[i]} $({ flags_of "${programs[i]}" && echo --help; } | sort -u | xargs)"
    done
}

# offers_values bash|zsh
offers_values() {
    local i offers cases=(
        'kcache compile saxpy.cu --emit ' 'cubin ltoir ptx tileir'
        'kcache compile --emit=p' 'ptx'
        'kcache warm --compiler ' 'auto nvcc nvrtc'
        'kcache compile --arch sm_9' 'sm_90 sm_90a'
        'kcache compile sax' 'saxpy.cu'
        'kcache compile saxpy.cu --kernel ' ''
        'kcache compile saxpy.cu -- --js' ''
        'kcache run --summary -- sha256s' 'sha256sum'
        'kcache nvcc -c sax' 'saxpy.cu'
        'kcache list --sort s' 'saved size'
        'kcache rm --user roo' 'root'
        'kcache nonsense --' ''
        'kcached --cache-dir ' 'folder'
        'kcached --jobs ' ''
    )
    local lines=()
    for ((i = 0; i < ${#cases[@]}; i += 2)); do lines+=("${cases[i]}"); done
    mapfile -t offers < <("offers_of_$1" "${lines[@]}")
    for i in "${!lines[@]}"; do same "${lines[i]}: ${offers[i]}" "${lines[i]}: ${cases[2 * i + 1]}"; done
}

# offers_ids bash|zsh
offers_ids() {
    local id
    stop_daemon kcache
    same "$("offers_of_$1" 'kcache rm 0')" ""
    same "$(kcache status &>/dev/null || echo $?)" 3
    id=$(kcache compile saxpy.cu --arch sm_90 --json | grep -oE '"id":"[0-9a-f]+' | cut -d '"' -f 4)
    same "$("offers_of_$1" "kcache rm ${id:0:2}")" "$id"
}

bash_offers_the_commands_and_flags_of_the_help() { offers_commands_and_flags bash; }
zsh_offers_the_commands_and_flags_of_the_help() { needs zsh && offers_commands_and_flags zsh; }
bash_offers_values() { offers_values bash; }
zsh_offers_values() { needs zsh && offers_values zsh; }
bash_offers_ids_and_starts_no_daemon() { offers_ids bash; }
zsh_offers_ids_and_starts_no_daemon() { needs zsh && offers_ids zsh; }

# mentions_flags PROGRAM TEXT
mentions_flags() {
    local flag
    for flag in $(flags_of "$1"); do
        grep -qE -- "$flag([^a-z-]|$)" <<<"$2" || { echo "the man page lacks $1 $flag" && false; }
    done
}

the_man_pages_have_every_command_and_flag() {
    local command section page=$source/docs/man/kcache.1.scd
    for command in "${commands[@]}"; do
        section=$(awk -v command="$command" '/^#/ { is_in = $2 == command } is_in' "$page")
        [[ -n $section ]] || { echo "the man page lacks kcache $command" && false; }
        mentions_flags "kcache $command" "$section --help"
    done
    mentions_flags kcache "$(<"$page")"
    mentions_flags kcached "$(<"$source/docs/man/kcached.8.scd")"
}

the_librarys_page_names_only_real_functions() {
    local name names
    names=$(grep -oE 'kcache_[a-z_]+\*?\(' "$source/docs/man/libkcache.3.scd" | tr -d '*')
    for name in $names; do grep -qF "$name" "$source/client/include/kcache.h"; done
}

run_tests {bash,zsh}_offers_{the_commands_and_flags_of_the_help,values,ids_and_starts_no_daemon} \
    the_man_pages_have_every_command_and_flag the_librarys_page_names_only_real_functions
