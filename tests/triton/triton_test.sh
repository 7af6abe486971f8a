#!/bin/bash
# The cache manager, with the real Triton and no GPU. Here is how the manager gets into a program,
# and ranks.py has what it does there.
# Usage: triton_test.sh BUILD SOURCE
# shellcheck disable=SC2317 # run_tests calls the functions
build=$1 source=$2
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
triton=${KCACHE_TEST_PYTHON:-}/triton
if [[ ! -d $triton/triton ]]; then
    echo "The triton suite is skipped: \$KCACHE_TEST_PYTHON has no Triton"
    rm -rf "$scratch"
    skip
fi
kcache=$build/kcache
# PYTHONPATH is among the variables that choose a user's daemon, so there are two.
trap 'stop_daemon "$kcache"; PYTHONPATH=$triton stop_daemon "$kcache"; rm -rf "$scratch"' EXIT
unset "${!TRITON_@}" KCACHE_TRITON KCACHE_QUIET
export TRITON_CACHE_DIR=$scratch/triton PYTHONDONTWRITEBYTECODE=1
cd "$scratch" || exit
cat >mine.py <<'TEXT'
from triton.runtime.cache import FileCacheManager
class Mine(FileCacheManager): pass
TEXT
print_manager="
import sys
sys.path += ['$triton', '$scratch']
from triton.runtime.cache import get_cache_manager
print(type(get_cache_manager('00')).__name__)"

python_needs_no_path_to_the_manager() {
    same "$("$kcache" run -- env PYTHONPATH=/nowhere python3 -I -c "$print_manager" 2>&1)" KcacheManager
}

# The manager starts beside the import, so the thread asks until it is there.
a_thread_may_import_triton_while_the_main_thread_is_blocked() {
    same "$(PYTHONPATH=$triton timeout 120 "$kcache" run -- python3 -c "
import threading
def ask():
    from triton.runtime.cache import get_cache_manager
    while type(get_cache_manager('00')).__name__ != 'KcacheManager': pass
    print('found')
thread = threading.Thread(target=ask)
thread.start()
thread.join()" 2>&1)" found
}

a_child_that_inherits_only_the_variables_has_plain_triton() {
    same "$("$kcache" run -- env -u LD_PRELOAD python3 -c "$print_manager" 2>&1)" FileCacheManager
}

a_missing_manager_costs_one_warning() {
    same "$("$kcache" run -- env KCACHE_TRITON=/nowhere python3 -c "$print_manager" 2>&1)" \
        "kcache: warning: compiling without the cache: the cache manager for Triton, /nowhere/__init__.py, does not load; reinstall kcache
FileCacheManager"
}

the_users_manager_is_kept() {
    local manager
    same "$(TRITON_CACHE_MANAGER=mine:Mine "$kcache" run -- python3 -c "$print_manager" 2>&1)" Mine
    for manager in mine:Mine triton.runtime.cache:FileCacheManager; do
        same "$(TRITON_CACHE_MANAGER=$manager "$kcache" env | grep -c TRITON)" 0
    done
    same "$("$kcache" run -- "$kcache" env | grep -c TRITON)" 2
}

status=0
run_tests python_needs_no_path_to_the_manager a_child_that_inherits_only_the_variables_has_plain_triton \
    a_thread_may_import_triton_while_the_main_thread_is_blocked a_missing_manager_costs_one_warning \
    the_users_manager_is_kept || status=1
PYTHONPATH=$triton "$kcache" run -- python3 "$source/tests/triton/ranks.py" "$kcache" 2>>stderr || status=1
((status == 0)) || cat stderr
exit "$status"
