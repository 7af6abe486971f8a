#!/bin/bash
# layers_test.sh BUILD SOURCE: the folders use each other only as docs/architecture.md allows.
build=$1 source=$2
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
trap 'rm -rf "$scratch"' EXIT

faults_in() { python3 "$source/tests/layers/check.py" "$@" || true; }

# Makes a tree in which proto/ may use util/, and enters it.
enter_small_tree() {
    cd "$(mktemp -d -p "$scratch")" || return
    mkdir docs util proto
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    printf '%s\n' '| `util/` | Helpers | |' '| `proto/` | Messages | `util/` |' >docs/architecture.md
    touch util/text.h
    echo '#include "util/text.h"' >proto/wire.h
    same "$(faults_in .)" ""
}

the_product_keeps_to_the_table() {
    python3 "$source/tests/layers/check.py" "$source" "$build"
}

the_pipeline_decodes_no_kinds_own_messages() {
    cd "$source/daemon" || return
    local own='\b(job_message|job_schema|module_body|module_body_schema|COMPILE_(RAW|UNIT|IMPORT|CLIENTS_LINK))\b|(->|\.)job\.'
    grep -rqE "$own" kinds/cuda
    same "$(grep -rnE "$own" --include='*.[ch]' cache remote scheduler server store verify)" ""
}

the_command_line_uses_only_the_librarys_two_headers() {
    same "$(grep -rhoE '#include "(client/(lib|dropin)|kcache)[^"]*' "$source/client/cli" | sort -u)" \
        "$(printf '#include "%s\n' client/lib/manage/manage.h kcache.h)"
}

an_include_that_points_upward_is_found() {
    enter_small_tree
    echo '#include "proto/wire.h"' >util/text.c
    same "$(faults_in .)" "util/text may not use proto/wire"
}

a_table_that_allows_a_circle_is_found() {
    enter_small_tree
    # shellcheck disable=SC2016
    sed -i 's#Helpers | |#Helpers | `proto/` |#' docs/architecture.md
    same "$(faults_in .)" "the table has a circle: proto -> util -> proto"
}

a_new_folder_and_a_crowded_one_are_found() {
    enter_small_tree
    mkdir proto/new
    touch proto/new/a.c util/{1..23}.c
    has_line "$(faults_in .)" "proto/new/ has no row in the table"
    has_line "$(faults_in .)" "util/ has 23 sources, over 22: split it"
}

a_circle_of_calls_is_found_though_no_include_shows_it() {
    enter_small_tree
    echo 'void b_run(void); void a_run(void) { b_run(); }' >util/a.c
    echo 'void a_run(void); void b_run(void) { a_run(); }' >util/b.c
    cc -c util/a.c util/b.c
    echo '[{"file": "util/a.c", "output": "a.o"}, {"file": "util/b.c", "output": "b.o"}]' >compile_commands.json
    same "$(faults_in . .)" "modules use each other in a circle: util/a -> util/b -> util/a"
}

a_call_that_points_upward_is_found_though_no_include_shows_it() {
    enter_small_tree
    echo 'void b_run(void); void a_run(void) { b_run(); }' >util/a.c
    echo 'void b_run(void) {}' >proto/b.c
    cc -c util/a.c proto/b.c
    echo '[{"file": "util/a.c", "output": "a.o"}, {"file": "proto/b.c", "output": "b.o"}]' >compile_commands.json
    same "$(faults_in . .)" "util/a may not use proto/b"
}

run_tests the_product_keeps_to_the_table the_pipeline_decodes_no_kinds_own_messages \
    the_command_line_uses_only_the_librarys_two_headers an_include_that_points_upward_is_found \
    a_table_that_allows_a_circle_is_found a_new_folder_and_a_crowded_one_are_found \
    a_circle_of_calls_is_found_though_no_include_shows_it a_call_that_points_upward_is_found_though_no_include_shows_it
