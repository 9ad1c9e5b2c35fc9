/* The aggregator's part of config.c. Its headers and the agent's cannot stand in one file. */
#pragma once

#include "common/manual/manual.h"
#include "tests/fuzz/fuzz.h"

extern const struct fs_manual *const fuzz_aggregator_manual;
void fuzz_load_aggregator_settings(int count, char **words);
