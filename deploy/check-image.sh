#!/usr/bin/env bash
# Build the image with buildah, and run the example in it as its own user. Needs root.
# Without BASE, a base is made with debootstrap and conda-forge's Python, so that no registry is needed.
set -euo pipefail
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
work=$(mktemp -d)
chmod 755 "$work"
trap 'rm -rf "$work"' EXIT
buildah() { command buildah --root "$work/storage" --runroot "$work/run" "$@"; }

if [ -z "${BASE:-}" ]; then
    BASE=localhost/base
    debootstrap --variant=minbase --include=ca-certificates bookworm "$work/base" > /dev/null
    micromamba create --yes --quiet --always-copy --channel conda-forge \
        --prefix "$work/base/opt/python" --relocate-prefix /opt/python python=3.15
    chmod -R go-w "$work/base/opt/python"
    certificates=/etc/ssl/certs/ca-certificates.crt  # whom this machine trusts, for its mirrors
    cp "$certificates" "$work/base$certificates"
    chmod o-w "$work/base/var/tmp" "$work/base/run/lock"
    base=$(buildah from scratch)
    buildah add --quiet "$base" "$work/base" / > /dev/null
    buildah config --env "SSL_CERT_FILE=$certificates" \
        --env PATH=/opt/python/bin:/usr/sbin:/usr/bin "$base"
    buildah commit --quiet --rm "$base" "$BASE" > /dev/null
fi
buildah build --quiet --build-arg "BASE=$BASE" --tag localhost/truerate .

container=$(buildah from localhost/truerate)
install -d -o 10001 "$work/output"
inside() { buildah run --volume "$work/output:/job/output" "$container" -- "$@"; }
check() { [ "$2" = "$3" ] || { echo "$1: expected $3, got $2" >&2; exit 1; }; echo "$1: $2"; }

check user "$(inside id -u)" 10001
writable=$(inside sh -c 'find / /job/output -xdev \( -path /dev -o -path /proc \) -prune \
    -o -writable ! -type l -print 2> /dev/null | sort -u | xargs')
check writable "$writable" "/job/output /tmp"
inside truerate run --date 2013-09-10
check rows "$(inside truerate query --csv 'select sum(n_labelled) from monitoring where segment is null' | tail -1)" 961
