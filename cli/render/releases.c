#include "cli/render/render.h"
#include "cli/render/table.h"

static struct fs_error *releases_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "SERVICE", .shrinks_to = 12 },
		{ .title = "RELEASE", .shrinks_to = 12 },
		{ .title = "FIRST SEEN" },
		{ .title = "LAST SEEN" },
		{ .title = "HOSTS", .right_aligned = true },
		{ 0 },
	};
	const Fs__ReleasesReply *reply = message;
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_releases; i++) {
		const Fs__Release *release = reply->releases[i];
		FS_TABLE_ROW(&table, release->service, *release->name ? release->name : "(unknown)",
			     fs_page_time(page, release->first_seen_ns),
			     fs_page_age(page, release->last_seen_ns, reply->scope->now_ns),
			     fs_page_number(page, release->hosts));
	}
	if (reply->n_releases)
		fs_table_finish(&table);
	fs_page_more(page, reply->n_releases, reply->scope, "releases");
	return NULL;
}

static struct fs_error *releases_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__ReleasesReply *reply = message;
	json_t *releases = json_array();
	for (size_t i = 0; i < reply->n_releases; i++) {
		const Fs__Release *release = reply->releases[i];
		releases = fs_json_append(
			releases, FS_JSON_OBJECT({ "service", json_string(release->service) },
						 { "release", json_string(release->name) },
						 { "first_seen", fs_json_time(release->first_seen_ns) },
						 { "last_seen", fs_json_time(release->last_seen_ns) },
						 { "hosts", fs_json_count(release->hosts) },
						 { "has_samples", json_boolean(release->has_samples) }));
	}
	*ret = FS_JSON_OBJECT({ "releases", releases });
	return NULL;
}

const struct fs_renderer fs_releases_renderer = { releases_text, releases_json };
