# shellcheck shell=bash
# Installs Debian packages on this machine.

package_installer=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../../scripts/install-packages

install_packages() { "$package_installer" "$@"; }
