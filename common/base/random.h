/* The kernel's random numbers, and the back-off that is built on them. Thread-safe. */
#pragma once

#include "common/base/macros.h"

/* Fit for secrets. */
void fs_random_bytes(void *out, size_t size);
/*
 * How long to wait after `failures` failures in a row (1 or more): `first`, doubled each time up to
 * `longest`, less a random part of up to a half, so that peers that failed together do not return together.
 */
int64_t fs_backoff(unsigned failures, int64_t first, int64_t longest);
