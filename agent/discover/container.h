/* What a container's runtime has written down about it: containerd, CRI-O or Docker. No daemon is asked. */
#pragma once

#include "proto/labels.h"

/* Clean text; empty where it is unknown or does not apply. */
struct fs_container {
	char name[FS_NAME_MAX + 1], image[FS_NAME_MAX + 1];
	char namespace[FS_NAME_MAX + 1], pod[FS_NAME_MAX + 1];
	char workload[FS_NAME_MAX + 1]; /* what made the pod; or a service of Compose or Swarm */
};

/* Lends it until the next call, which must be on the same thread. NULL if no runtime knows the ID. */
const struct fs_container *fs_container_find(const char *id);

/* A pod's name without what its Deployment, DaemonSet, StatefulSet, Job or CronJob has added. */
void fs_pod_workload(const char *pod, char out[static FS_NAME_MAX + 1]);
/* The tag, or else the start of the digest. Empty if that says nothing of the application. */
void fs_image_release(const char *image, char out[static FS_NAME_MAX + 1]);
