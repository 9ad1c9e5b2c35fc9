# shellcheck shell=bash
# Sourced by the quick start, the tests and the benchmark: installs what is missing on Debian 12, and builds.

FLEETSTACK_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

BUILD_PACKAGES=(
	gcc libc6-dev make cmake pkg-config protobuf-c-compiler libprotobuf-c-dev libprotobuf-dev libnng-dev
	libmbedtls-dev libssl-dev libzstd-dev libxxhash-dev zlib1g-dev libelf-dev libdw-dev libunwind-dev libiberty-dev
	libsqlite3-dev libcurl4-openssl-dev libjansson-dev libinih-dev libutf8proc-dev uthash-dev libdeflate-dev
	libseccomp-dev liblzma-dev libmicrohttpd-dev libpcre2-dev libpq-dev
)

# What building the tests and the programs that they watch needs besides.
# shellcheck disable=SC2034
TARGET_PACKAGES=(g++ g++-multilib clang libclang-rt-14-dev lld binutils dwz xz-utils libcmocka-dev libpython3-dev)

die() {
	echo "$(basename "$0"): $*" >&2
	exit 1
}

# SUDO is the words that make a command run as root: none, or sudo.
SUDO=()
if [ "$(id -u)" -ne 0 ]; then
	command -v sudo >/dev/null || die "this needs root; fix: run it as root, or install sudo"
	SUDO=(sudo)
fi

refresh_package_lists() {
	[ -n "${lists_refreshed:-}" ] || "${SUDO[@]}" apt-get update -qq ||
		die "apt-get update failed; fix: check the network and /etc/apt"
	lists_refreshed=yes
}

install_packages() {
	local missing=() package log
	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian, so nothing is installed. The equivalents of these are needed: $*" >&2
		return
	fi
	for package in "$@"; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package:amd64" "$package:all" 2>/dev/null)" = installed ] ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "Installing: ${missing[*]}" >&2
	refresh_package_lists
	log=$("${SUDO[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		"${missing[@]}" 2>&1 </dev/null) || die "apt-get install failed: $log"
}

# unpack_package PACKAGE DIR: installing a server's package would enable and start a system service.
unpack_package() {
	echo "Unpacking Debian's $1 into $2; it is not installed as a service" >&2
	refresh_package_lists
	mkdir -p "$2"
	(cd "$2" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1" && dpkg-deb -x "$1"_*.deb . &&
		rm "$1"_*.deb) || die "could not download $1; fix: check the network, or install $1"
}

# Sets NGINX.
provide_nginx() {
	local dir=$FLEETSTACK_ROOT/build/nginx
	NGINX=$(PATH=$PATH:/usr/sbin command -v nginx) && return
	NGINX=$dir/usr/sbin/nginx
	install_packages libcrypt1 libpcre2-8-0 libssl3 zlib1g
	[ -x "$NGINX" ] || unpack_package nginx "$dir"
}

# Sets ALERTMANAGER.
provide_alertmanager() {
	local dir=$FLEETSTACK_ROOT/build/alertmanager
	ALERTMANAGER=$(command -v prometheus-alertmanager) && return
	ALERTMANAGER=$dir/usr/bin/prometheus-alertmanager
	[ -x "$ALERTMANAGER" ] || unpack_package prometheus-alertmanager "$dir"
}

# Sets PROMTOOL.
provide_promtool() {
	local dir=$FLEETSTACK_ROOT/build/prometheus
	PROMTOOL=$(command -v promtool) && return
	PROMTOOL=$dir/usr/bin/promtool
	[ -x "$PROMTOOL" ] || unpack_package prometheus "$dir"
}

# Prints the root of an installed .NET that has the SDK and ASP.NET of that major version.
find_dotnet() {
	local version=$1 program root
	program=$(command -v dotnet) && program=$(readlink -f "$program")
	for root in "${DOTNET_ROOT:-}" "${program%/*}" "$FLEETSTACK_ROOT/build/dotnet-$version/lib/dotnet"; do
		if [ -n "$root" ] && compgen -G "$root/sdk/$version.*" >/dev/null &&
			compgen -G "$root/packs/Microsoft.AspNetCore.App.Ref/$version.*" >/dev/null; then
			echo "$root"
			return
		fi
	done
	return 1
}

# Sets DOTNET_8 and DOTNET_10; to nothing where there is no such .NET, and no micromamba to install it.
provide_dotnet() {
	local version dir log
	for version in 8 10; do
		dir=$FLEETSTACK_ROOT/build/dotnet-$version
		if ! find_dotnet $version >/dev/null && command -v micromamba >/dev/null; then
			echo "Installing conda-forge's .NET $version into $dir" >&2
			rm -rf "$dir"
			log=$(micromamba create -q -y -p "$dir" -c conda-forge dotnet=$version 2>&1) ||
				die "micromamba could not install .NET $version: $log"
		fi
		printf -v "DOTNET_$version" %s "$(find_dotnet $version || true)"
	done
}

# provide_conda DIR SPEC: fails where there is no micromamba. The tests that need it then say so.
provide_conda() {
	local log
	[ ! -f "$1/installed" ] || return 0
	command -v micromamba >/dev/null || return 1
	echo "Installing conda-forge's $2 into $1" >&2
	rm -rf "$1"
	log=$(micromamba create -q -y -p "$1" -c conda-forge "$2" 2>&1) || die "micromamba could not install $2: $log"
	touch "$1/installed"
}

# Sets RUNTIMES, a folder with the versions that Debian lacks, and with Debian's servers.
provide_runtimes() {
	local entry package
	RUNTIMES=$FLEETSTACK_ROOT/build/runtimes
	install_packages gunicorn golang-go openjdk-17-jdk-headless php8.2-cli rustc musl-tools
	# What the two servers below link to.
	install_packages libacl1 libapparmor1 libsystemd0 libarchive13 libmicrohttpd12 libdebuginfod1
	for package in php8.2-fpm debuginfod; do
		[ -d "$RUNTIMES/$package/usr" ] || unpack_package $package "$RUNTIMES/$package"
	done
	for entry in python-3.10:python=3.10 python-3.12:python=3.12 'python-3.13:python=3.13.*=*_cp313' go:go-nocgo \
		jdk:openjdk node:nodejs=20; do
		provide_conda "$RUNTIMES/${entry%%:*}" "${entry#*:}" || break
	done
}

# Sets CLICKHOUSE, its server, and POSTGRES_ROOT, the folder that has usr/lib/postgresql. ZooKeeper is a library.
provide_cluster() {
	local dir=$FLEETSTACK_ROOT/build/cluster
	install_packages python3 openssl clickhouse-common libzookeeper-java openjdk-17-jre-headless tzdata
	CLICKHOUSE=${CLICKHOUSE:-$(PATH=$PATH:/usr/sbin command -v clickhouse-server || echo "$dir/usr/sbin/clickhouse-server")}
	[ -x "$CLICKHOUSE" ] || unpack_package clickhouse-server "$dir"
	POSTGRES_ROOT=${POSTGRES_ROOT:-/}
	! compgen -G "$POSTGRES_ROOT/usr/lib/postgresql/*/bin/initdb" >/dev/null || return 0
	POSTGRES_ROOT=$dir/postgres
	install_packages libpq5 libgssapi-krb5-2 libicu72 libldap-2.5-0 liblz4-1 libpam0g libxml2
	[ -d "$POSTGRES_ROOT/usr" ] || unpack_package postgresql-15 "$POSTGRES_ROOT"
}

# Sets GUEST_KERNEL and BUSYBOX. Installed, the one would change how this machine boots, and the other its initramfs.
provide_guest() {
	local dir=$FLEETSTACK_ROOT/build/guest package
	install_packages qemu-system-x86 cpio systemd
	BUSYBOX=$dir/bin/busybox GUEST_KERNEL=$dir/vmlinuz
	[ -x "$BUSYBOX" ] || unpack_package busybox-static "$dir"
	[ ! -f "$GUEST_KERNEL" ] || return 0
	refresh_package_lists
	package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
	unpack_package "$package" "$dir/kernel"
	mv "$dir"/kernel/boot/vmlinuz-* "$GUEST_KERNEL"
	rm -r "$dir/kernel"
}

# build DIR [CMAKE-OPTION]...: quiet unless it fails.
build() {
	local dir=$1
	shift
	echo "Building in $dir" >&2
	mkdir -p "$dir"
	if ! { cmake -S "$FLEETSTACK_ROOT" -B "$dir" "$@" && cmake --build "$dir" -j "$(nproc)"; } >"$dir/build.log" 2>&1; then
		grep -v -e '^\[[ 0-9%/]*\]' -e '^-- ' "$dir/build.log" | tail -n 60 >&2
		die "the build failed; all its output is in $dir/build.log"
	fi
}

install_build_packages() {
	install_packages "${BUILD_PACKAGES[@]}" "$@"
}
