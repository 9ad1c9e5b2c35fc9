/* The store that any number of aggregators share: samples, stacks and throws in ClickHouse, all else in
 * PostgreSQL. */
#pragma once

#include "aggregator/store/store.h"

extern const struct fs_store_ops fs_cluster_store;
