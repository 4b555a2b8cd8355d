#!/usr/bin/env bash
# Builds the image localhost/sealrun-test from this machine's own shell tools and Python, so that
# the container tests need no registry. Its arguments are the engine's command.
set -euo pipefail
"$@" image inspect localhost/sealrun-test >/dev/null 2>&1 && exit
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir -p "$root"/{usr/{bin,lib,lib64},tmp}
ln -s usr/bin usr/lib usr/lib64 "$root"
python=$(realpath /usr/bin/python3)
programs=$(printf '/usr/bin/%s\n' sh bash cat ls sleep head yes env id mkdir rm grep python3)
cp -L $programs "$root/usr/bin"
cp -r "/usr/lib/${python##*/}" "$root/usr/lib"
ldd $programs "/usr/lib/${python##*/}"/lib-dynload/*.so | grep -oP '\s\K/\S+' | sort -u | while read -r library; do
  install -D "$library" "$root/usr${library#/usr}"
done
chmod 755 "$root"
tar -C "$root" -c . | "$@" import --change 'ENV PATH=/usr/bin' - localhost/sealrun-test
