# shellcheck shell=bash
# What the scripts share. It changes no directory and exports nothing, as quickstart passes both on.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
builds=$root/build
if [[ ! -w $root || (-e $builds && ! -O $builds) ]]; then
	builds=${XDG_CACHE_HOME:-$HOME/.cache}/postern/build-$(cksum <<<"$root" | cut -d' ' -f1)
fi

# copy_sources FOLDER: leaves out what a build has made.
copy_sources() {
	mkdir -p "$1"
	tar -C "$root" -c --exclude={.git,node_modules,__pycache__,'*.[oa]',.deps,.dirstamp,'*.log','*.trs',deploy/generated} \
		--exclude=./{build,build-aux,llhttp,postern,Makefile{,.in},configure,'config.*',stamp-h1,aclocal.m4,autom4te.cache} . |
		tar -C "$1" -x --no-same-owner
}

# Prints where to build from. Automake cannot build out of a tree that is also configured in place, and autoreconf
# must write to it, so in those cases the sources are copied.
source_directory() {
	if [[ ! -e $root/config.status && $builds == "$root/build" ]]; then
		echo "$root"
		return
	fi
	copy_sources "$builds/source"
	echo "$builds/source"
}

configure_and_make() {
	local directory=$1 source
	shift
	source=$(source_directory) || return
	[[ -x $source/configure ]] || autoreconf --install "$source" || return
	cd "$directory" || return
	# A relative path keeps any spaces in the checkout's name away from make.
	source=$(realpath --relative-to=. "$source")
	grep -qsxF "srcdir = $source" Makefile || "$source/configure" "$@" || return
	make -j"$(nproc)"
}

# build NAME [CONFIGURE OPTION...]: brings $builds/NAME/postern up to date. Shows the build's output only if it fails.
build() (
	local directory=$builds/$1
	shift
	mkdir -p "$directory"
	exec 9>"$builds/lock" </dev/null >&2
	flock 9
	[[ -x $directory/postern ]] || echo "Building in $directory"
	if ! configure_and_make "$directory" "$@" >"$directory/build.log" 2>&1 9>&-; then
		tail -n 60 "$directory/build.log"
		return 1
	fi
)

install_node_packages() (
	cd "$root" || return
	exec 9<tests/package-lock.json
	flock 9
	if [[ ! tests/node_modules/.package-lock.json -nt tests/package-lock.json ]]; then
		# Only Claude Code needs its install script. The others would fetch headers to build optional add-ons.
		npm ci --prefix tests --no-audit --no-fund --ignore-scripts
		npm rebuild --prefix tests @anthropic-ai/claude-code
	fi
)

# Runs the distribution's Python, for a program that makes network namespaces. That takes sudo where ordinary users
# may not make them, as on Ubuntu 24.04.
lab_python() {
	local sudo=()
	if ((EUID != 0)) && ! unshare --map-current-user --keep-caps --net ip link set lo up 2>/dev/null; then
		echo "This system keeps network namespaces from ordinary users, so the test network needs sudo." >&2
		sudo=(sudo)
	fi
	"${sudo[@]}" env PATH="$PATH:/usr/sbin:/sbin" PYTHONPATH="$root/scripts" POSTERN="${POSTERN-}" \
		SOAK_SECONDS="${SOAK_SECONDS-}" /usr/bin/python3 -B "$@"
}
