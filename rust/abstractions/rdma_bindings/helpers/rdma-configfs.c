// SPDX-License-Identifier: GPL-2.0

#include <linux/configfs.h>

void rdma_helper_configfs_init_mutex(struct configfs_subsystem *subsystem)
{
	mutex_init(&subsystem->su_mutex);
}

void rdma_helper_configfs_add_default_group(struct config_group *child,
					    struct config_group *parent)
{
	configfs_add_default_group(child, parent);
}
