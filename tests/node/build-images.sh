#!/bin/sh
# Builds Berth's image from the Dockerfile, and two from busybox, into archives in the folder $1.
# It needs no image registry: the base is made from Debian's packages, once, and kept.
set -eu
out=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/berth/images
mkdir -p "$cache"

build() {
    buildah --root "$cache/storage" --runroot "$out/buildah" --storage-driver overlay "$@"
}

# image NAME SOURCE [CONFIG...]: an image that holds one folder or archive.
image() {
    name=$1 source=$2
    shift 2
    container=$(build from scratch)
    build add --quiet "$container" "$source" /
    build config --env PATH=/usr/local/bin:/usr/bin:/bin "$@" "$container"
    build commit --quiet --rm --timestamp 0 "$container" "$name" >/dev/null
}

if ! build inspect --type image localhost/base >/dev/null 2>&1; then
    echo "Making a base image with mmdebstrap"
    # The packages are only unpacked. That is quick, and leaves Python without bytecode, as slim images do.
    mmdebstrap --quiet --variant=extract --include=coreutils,dash,findutils,libstdc++6,python3,python3-venv \
        bookworm "$out/base"
    rm -rf "$out/base/dev" "$out/base/usr/share/doc" "$out/base/usr/share/locale" "$out/base/var"
    image localhost/base "$out/base"
fi

mkdir -p "$out/busybox/bin" "$out/busybox/tmp"
chmod 1777 "$out/busybox/tmp"
cp "$(command -v busybox)" "$out/busybox/bin/"
for applet in $(busybox --list); do
    [ "$applet" = busybox ] || ln -s busybox "$out/busybox/bin/$applet"
done
image localhost/busybox:test "$out/busybox" --cmd sh
image localhost/pause "$out/busybox" --cmd 'sleep 2147483647'

echo "Building the Dockerfile"
# pip in the build uses this machine's index, and trusts what this machine trusts.
printf '[global]\ncert = /etc/machine-ca.crt\n' >"$out/pip.conf"
index=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null || true)}
dockerfile() {
    build bud --quiet --layers --isolation chroot --build-arg BASE=localhost/base \
        --build-arg "PIP_INDEX_URL=$index" --volume "$out/pip.conf:/etc/pip.conf:ro" \
        --volume /etc/ssl/certs/ca-certificates.crt:/etc/machine-ca.crt:ro "$@" . >/dev/null
}
dockerfile --tag localhost/berth:test
# The first stage gets a name too, so that its layers outlive the pruning of older builds.
dockerfile --tag localhost/berth-build --target build
build rmi --prune >/dev/null

number=0
for name in localhost/berth:test localhost/pause:latest localhost/busybox:test; do
    number=$((number + 1))
    build push --quiet --disable-compression "$name" "docker-archive:$out/image-$number.tar:$name"
done
build images
