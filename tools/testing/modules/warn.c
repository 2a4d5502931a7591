// SPDX-License-Identifier: GPL-2.0
/* Makes the kernel report a fault, to show that the harness notices. */
#include <linux/module.h>

static bool fatal;
module_param(fatal, bool, 0);
MODULE_PARM_DESC(fatal, "Oops instead of warning");

static int __init warn_init(void)
{
	BUG_ON(fatal);
	WARN(true, "a warning on purpose\n");
	return 0;
}
module_init(warn_init);

MODULE_DESCRIPTION("Makes the kernel report a fault");
MODULE_LICENSE("GPL");
