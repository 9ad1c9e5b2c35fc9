#include "tests/fuzz/config_aggregator.h"

#include "aggregator/settings.h"

const struct fs_manual *const fuzz_aggregator_manual = &fs_aggregator_manual;

void fuzz_load_aggregator_settings(int count, char **words)
{
	fs_failed(fs_aggregator_settings_load(&(struct fs_aggregator_settings){ 0 }, &fuzz_arena, count,
					      words));
}
