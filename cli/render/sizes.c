#include "cli/render/sizes.h"

const char *fs_bar(double share)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	const size_t tallest = FS_COUNT(bars) - 1;
	return bars[share >= 1 ? tallest : share > 0 ? (size_t)(share * (double)tallest) : 0];
}

const char *fs_limit_text(struct fs_page *page, const Fs__MemoryLimit *limit)
{
	if (!limit || !limit->bytes)
		return limit ? "none" : "unknown";
	return fs_page_format(page, "%.0f%% of %s", fs_percent(limit->used_bytes, limit->bytes),
			      fs_page_size(page, limit->bytes));
}

json_t *fs_parts_json(const Fs__MemoryParts *parts)
{
	if (!parts)
		return json_null();
	return FS_JSON_OBJECT(
		{ "resident_bytes", fs_json_count(parts->anonymous + parts->file + parts->shared) },
		{ "anonymous_bytes", fs_json_count(parts->anonymous) },
		{ "file_bytes", fs_json_count(parts->file) },
		{ "shared_bytes", fs_json_count(parts->shared) },
		{ "swap_bytes", fs_json_count(parts->swap) });
}

json_t *fs_limit_json(const Fs__MemoryLimit *limit)
{
	if (!limit || !limit->bytes)
		return json_null();
	return FS_JSON_OBJECT({ "bytes", fs_json_count(limit->bytes) },
			      { "used_bytes", fs_json_count(limit->used_bytes) },
			      { "used_percent", json_real(fs_percent(limit->used_bytes, limit->bytes)) });
}
