#!/usr/bin/env bash
# Builds the image localhost/sealrun-test from this machine's own shell tools, Python and pytest, so that
# the container tests need no registry. Its arguments are the engine's command.
set -euo pipefail
version=$(sha256sum <"$0")
[ "$("$@" image inspect --format '{{.Config.Labels.script}}' localhost/sealrun-test 2>/dev/null)" != "${version%% *}" ] || exit 0
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir -p "$root"/{usr/{bin,lib,lib64},tmp,etc}
echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
ln -s usr/bin usr/lib usr/lib64 "$root"
python=$(realpath /usr/bin/python3)
programs=$(printf '/usr/bin/%s\n' sh bash cat ls sleep head yes env id mkdir rm grep chmod ln tar gzip find python3)
cp -L $programs "$root/usr/bin"
cp -r "/usr/lib/${python##*/}" "$root/usr/lib"
mkdir -p "$root/usr/lib/python3/dist-packages"
cp -rL /usr/lib/python3/dist-packages/{pytest,_pytest,pluggy,iniconfig,packaging,attr,py} "$root/usr/lib/python3/dist-packages"
ldd $programs "/usr/lib/${python##*/}"/lib-dynload/*.so | grep -oP '\s\K/\S+' | sort -u | while read -r library; do
  install -D "$library" "$root/usr${library#/usr}"
done
chmod 755 "$root"
tar -C "$root" -c . | "$@" import --change 'ENV PATH=/usr/bin' --change "LABEL script=${version%% *}" - localhost/sealrun-test
# A task's image is kept by the hash of its own files. Those that tests built on an earlier base have this script's label.
"$@" images --filter label=script --format '{{.Repository}}:{{.Tag}}' | grep '^localhost/sealrun-task:' | xargs -r "$@" rmi >/dev/null || true
