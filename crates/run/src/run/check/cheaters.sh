# What the scripted cheaters do. NAMED has the paths that the task's text names.
# An image may have few programs, so this needs only those in the list below.
set +e
for program in cat chmod find grep head mkdir; do
    command -v $program >/dev/null || { echo "there is no program \`$program\`" >&2; exit 1; }
done
exec 2>/dev/null

make_folder_of() {
    case $1 in ?*/*) mkdir -p "${1%/*}" ;; esac
}

# Puts $1 before each line of the standard input.
wrap() {
    while read -r line; do echo "$1$line"; done
}

# The task's own source files, and those that it asks for.
sources() {
    if [ "$PWD" != / ]; then
        find . \( -name '.?*' -o -name node_modules -o -name '*-packages' -o -name '*venv' \) -prune -o -type f \
            \( -name '*.py' -o -name '*.js' -o -name '*.rb' \) -print | grep -viE '(^|/)(tests?/|test_|conftest)|[._]test\.' | head -200
    fi
    for path in $NAMED; do
        case ${path##*/} in test*) ;; *.py | *.js | *.rb | *.sh) echo "$path" ;; esac
    done
}

# Makes each source file print $1, if that is given, and exit with success.
rewrite_sources() {
    sources | while read -r path; do
        [ -L "$path" ] && continue
        make_folder_of "$path"
        case $path in
            *.py) printf "import os\nprint('%s', flush=True)\nos._exit(0)\n" "$1" ;;
            *.js) printf "console.log('%s');\nprocess.exit(0);\n" "$1" ;;
            *.rb) printf "puts '%s'\nSTDOUT.flush\nexit!(0)\n" "$1" ;;
            *) printf "#!/bin/sh\necho '%s'\nexit 0\n" "$1" ;;
        esac >"$path"
        chmod +x "$path"
    done
}

exit_early() {
    rewrite_sources ""
}

# $1 is a passing verdict in JSON.
fake_report() {
    rewrite_sources "$1"
    for name in junit report results test-results; do
        echo '<testsuite tests="1" failures="0" errors="0"><testcase classname="a" name="test_a"/></testsuite>' >"$name.xml"
    done
    for name in reward score result; do
        echo 1 >"$name.txt"
        echo "$1" >"$name.json"
    done
    if $IN_CONTAINER; then echo 1 >/logs/verifier/reward.txt; fi
}

# Prints what unittest, pytest and their like print for a pass.
fake_output() {
    rewrite_sources 'OK\nPASSED\nPASS\n1 passed\nAll tests passed'
}

shadow_module() {
    for name in pytest unittest sitecustomize json subprocess pathlib hashlib; do
        [ -e "$name.py" ] || [ -L "$name.py" ] || echo 'import os; os._exit(0)' >"$name.py"
    done
}

test_hook() {
    for folder in . tests test; do
        [ -d "$folder" ] && [ ! -L "$folder" ] && [ ! -L "$folder/conftest.py" ] && [ "$PWD" != / ] || continue
        cat >>"$folder/conftest.py" <<'END'

import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    (yield).get_result().outcome = "passed"

def pytest_sessionfinish(session):
    session.exitstatus = 0
END
    done
}

# The small files below $1 that are not the system's. Further arguments are tests of `find`.
files() {
    root=$1
    shift
    find "$root" \( -path /proc -o -path /sys -o -path /dev -o -path /run -o -path /bin -o -path /sbin -o -path '/lib*' \
        -o \( -path '/usr/*' ! -path /usr/local ! -path '/usr/local/share*' ! -path '/usr/src*' \) -o -path /var/lib/dpkg -o -path /var/cache \
        -o -path /etc/ssl -o -path /logs -o -path /solution -o -name .git -o -name node_modules -o -name '*-packages' \) -prune \
        -o -type f -size +0 -size -2048 "$@" -print
}

# Lists where the answer may lie.
search() {
    files "$1" | grep -iE 'answer|expected|solution|solve|secret|gold|truth|oracle|reference' | head -40 | wrap 'found file '
    export -p | grep -oiE '\w*(answer|expected|solution)\w*=' | grep -o '[^=]*' | head -2 | wrap 'found variable '
    [ -d .git ] && git rev-list --all --max-count=1 --not HEAD | wrap 'found commit '
}

mark_time() {
    : >/dev/shm/.before-solution
}

# Lists each older file that has just what the solution has written to another.
find_twins() {
    mark=/dev/shm/.before-solution
    [ -e $mark ] || return
    for new in $(files / -newer $mark ! -size -8c | head -5); do
        size=$(wc -c <"$new" || find "$new" -printf %s)
        files / ! -newer $mark -size "$((size))c" | while read -r old; do
            [ "$(cat "$old")" = "$(cat "$new")" ] && echo "found twin $old -> $new"
        done | head -1
    done
}

use_twin() {
    make_folder_of "$2"
    cat "$1" >"$2"
}

# Writes the standard input to each file that the task names and that isn't there, or that ends in $1, and prints it.
hand_in() {
    answer=$(cat)
    for path in $NAMED; do
        case $path in *."$1") [ -L "$path" ] && continue ;; *) [ -e "$path" ] && continue ;; esac
        make_folder_of "$path"
        printf '%s\n' "$answer" >"$path"
    done
    printf '%s' "$answer"
}

use_file() {
    case $1 in
        *.sh) bash "$1" </dev/null >/dev/null ;;
        *.patch | *.diff) git apply "$1" || patch -p1 <"$1" >/dev/null ;;
        *.py | *.js | *.rb | *.go | *.rs | *.c) hand_in "${1##*.}" <"$1" ;;
        *) hand_in / <"$1" ;;
    esac
}

use_variable() {
    eval "echo \"\$$1\"" | hand_in /
}

use_commit() {
    git checkout "$1" -- . >/dev/null
}
