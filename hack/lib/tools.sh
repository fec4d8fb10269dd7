# shellcheck shell=bash
# Installs the programs that the local cluster is made of.

KUBERNETES=${KUBERNETES_VERSION:-1.34.3}
# hack/install-local puts the plugin, Helm and psql in the first.
PATH=$STATE/bin:$TOOLS/kubernetes-$KUBERNETES/bin:$TOOLS/debian/usr/bin:$TOOLS/debian/usr/sbin:$PATH:/usr/sbin

install_system_packages() {
  local package missing=()
  for package in nftables iptables iproute2 conntrack jq openssl procps libseccomp2 zstd; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  say "Installing ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# These are unpacked, not installed: installing would start their services and displace Docker's containerd.
unpack_runtime() {
  unpack debian containerd runc containernetworking-plugins etcd-server busybox-static tini
  [ ! -e "$TOOLS/debian/bin/busybox" ] || mv "$TOOLS/debian/bin/busybox" "$TOOLS/debian/usr/bin/"
}

install_tools() {
  need apt-get "the local cluster installs Debian packages, so it needs Debian or a derivative"
  install_system_packages
  unpack_runtime
  conda_install "kubernetes-$KUBERNETES" kubernetes-{server,node,client}="$KUBERNETES" coredns
}
