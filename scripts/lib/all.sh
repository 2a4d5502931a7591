# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What a script sources.

# shellcheck source=scripts/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source=scripts/lib/choice.sh
. "$TOP/scripts/lib/choice.sh"
# shellcheck source=scripts/lib/apt.sh
. "$TOP/scripts/lib/apt.sh"
# shellcheck source=scripts/lib/root.sh
. "$TOP/scripts/lib/root.sh"
# shellcheck source=scripts/lib/kernel.sh
. "$TOP/scripts/lib/kernel.sh"
# shellcheck source=scripts/lib/modules.sh
. "$TOP/scripts/lib/modules.sh"
