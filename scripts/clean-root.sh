# shellcheck shell=bash
# A minimal Debian or Ubuntu in a folder. Mirrors, proxies and authorities are this machine's.

own_suite() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# Prints this machine's sources for its distribution's own archive, as lines of sources.list for the given suite.
distribution_sources() {
	# shellcheck disable=SC2016 # These are apt's variables.
	apt-get indextargets --format '$(ORIGIN) deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
		sed -nE "s/ $(own_suite)/ $1/; s/^(Debian|Ubuntu) (deb .* (main|universe))$/\2/p" | sort -u
}

bootstrap() {
	local base=$1 suite=$2 mirror
	mirror=$(distribution_sources "$suite" | awk -v suite="$suite" '$3 == suite && !found++ { print $2 }')
	if [[ -z $mirror ]]; then
		echo "apt knows no mirror. Run apt-get update." >&2
		return 1
	fi
	rm -rf --one-file-system "$base.new"
	mkdir -p "$base.new/usr/local/share/ca-certificates"
	cp -rL /usr/local/share/ca-certificates "$base.new/usr/local/share/"
	(
		eval "$(apt-config shell http_proxy Acquire::http::Proxy https_proxy Acquire::https::Proxy)"
		export http_proxy https_proxy
		unshare --mount debootstrap --variant=minbase --include=ca-certificates "$suite" "$base.new" "$mirror"
	) >"$base.log" 2>&1 || {
		tail "$base.log" >&2
		return 1
	}
	distribution_sources "$suite" >"$base.new/etc/apt/sources.list"
	apt-config dump Acquire::{http,https,Check-Date,Check-Valid-Until,Languages} >"$base.new/etc/apt/apt.conf.d/50host"
	echo force-unsafe-io >"$base.new/etc/dpkg/dpkg.cfg.d/disposable"
	mv "$base.new" "$base"
}

# new_root FOLDER SUITE: makes it anew, from a base that is kept beside it.
new_root() {
	local base=${1%/*}/$2
	mkdir -p "${1%/*}"
	[[ -d $base ]] || bootstrap "$base" "$2"
	rm -rf --one-file-system "$1"
	cp -a "$base" "$1"
	cp -L --remove-destination /etc/{hosts,resolv.conf} "$1/etc/"
}

# The kernel refuses user namespaces to a process under chroot, so the folder becomes the root of a mount namespace.
pivot_into() {
	mount --bind "$1" "$1"
	cd "$1" || exit
	shift
	mount -t proc proc proc
	mount --rbind /sys sys
	mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
	mount -t tmpfs tmpfs dev/shm
	pivot_root . mnt
	hash -r
	umount --lazy /mnt
	# This shell stays as process 1, to reap orphans.
	env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "$@"
}

# in_root FOLDER COMMAND...: whatever the command leaves running ends with it.
in_root() {
	unshare --mount --pid --fork --kill-child bash -ec "$(declare -f pivot_into); pivot_into \"\$@\"; exit" in_root "$@"
}

# install_in_root FOLDER PACKAGE...
install_in_root() {
	in_root "$1" apt-get -qq update
	in_root "$1" apt-get -qq install --no-install-recommends "${@:2}" >"$1.log" 2>&1 || {
		tail -n 30 "$1.log" >&2
		return 1
	}
}
