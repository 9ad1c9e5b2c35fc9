#include "cli/render/symbols.h"

#include "cli/render/table.h"
#include "common/base/text.h"

static const char *build_id_text(struct fs_page *page, ProtobufCBinaryData id)
{
	char text[2 * FS_BUILD_ID_MAX + 1];
	return fs_page_format(page, "%s", fs_text_hex(text, id.data, FS_MIN(id.len, FS_BUILD_ID_MAX)));
}

static json_t *file_json(struct fs_page *page, const Fs__SymbolFile *file)
{
	return FS_JSON_OBJECT(
		{ "build_id", json_string(build_id_text(page, file->build_id)) },
		{ "name", json_string(file->name) }, { "functions", fs_json_count(file->functions) },
		{ "lines", json_boolean(file->has_lines) }, { "shared", json_boolean(file->is_shared) },
		{ "note", fs_json_optional(file->note) }, { "bytes", fs_json_count(file->size) },
		{ "stored_bytes", fs_json_count(file->stored_bytes) },
		{ "source", json_string(file->source) }, { "user", fs_json_optional(file->user) },
		{ "added", fs_json_time(file->added_ns) });
}

static void put_note(struct fs_page *page, const Fs__SymbolFile *file)
{
	if (*file->note)
		fs_page_paragraph(
			page, 2,
			fs_page_format(page, "The DWARF of %s is not used: %s", file->name, file->note));
}

void fs_upload_put_text(struct fs_page *page, const char *path, const Fs__UploadReply *reply)
{
	const Fs__SymbolFile *file = reply->file;
	const char *content =
		file->is_shared
			? "DWARF that other files share"
			: fs_page_format(page, "%s, %s lines",
					 fs_page_count(page, file->functions, "function", "functions"),
					 file->has_lines ? "with" : "without");
	fs_page_paragraph(page, 2,
			  fs_page_format(page, "%s: build ID %s%s: %s.", path,
					 build_id_text(page, file->build_id),
					 reply->was_known ? " is there already" : "", content));
	put_note(page, file);
	if (reply->crashes_named)
		fs_page_line(page, "  Named %s%s.",
			     fs_page_count(page, reply->crashes_named, "crash", "crashes"),
			     reply->crashes_merged
				     ? fs_page_format(page, "; %u merged with another", reply->crashes_merged)
				     : "");
}

json_t *fs_upload_json(struct fs_page *page, const char *path, const Fs__UploadReply *reply)
{
	json_t *outcome =
		FS_JSON_OBJECT({ "file", json_string(path) }, { "was_known", json_boolean(reply->was_known) },
			       { "crashes_named", fs_json_count(reply->crashes_named) },
			       { "crashes_merged", fs_json_count(reply->crashes_merged) });
	return fs_json_merge(outcome, file_json(page, reply->file));
}

static struct fs_error *list_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "BUILD ID", .shrinks_to = 12 },
		{ .title = "FUNCTIONS", .right_aligned = true },
		{ .title = "LINES" },
		{ .title = "STORED", .right_aligned = true },
		{ .title = "ADDED" },
		{ .title = "BY", .shrinks_to = 10 },
		{ .title = "FILE", .shrinks_to = 12 },
		{ 0 },
	};
	const Fs__SymbolsReply *reply = message;
	if (!reply->n_files)
		return NULL;
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_files; i++) {
		const Fs__SymbolFile *file = reply->files[i];
		FS_TABLE_ROW(&table, build_id_text(page, file->build_id),
			     fs_page_number(page, file->functions),
			     file->is_shared   ? "shared"
			     : file->has_lines ? "yes"
					       : "no",
			     fs_page_size(page, file->stored_bytes),
			     fs_page_age(page, file->added_ns, reply->scope->now_ns),
			     *file->user ? file->user : file->source, file->name);
	}
	fs_table_finish(&table);
	for (size_t i = 0; i < reply->n_files; i++)
		put_note(page, reply->files[i]);
	fs_page_more(page, reply->n_files, reply->scope, "builds");
	return NULL;
}

static struct fs_error *list_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__SymbolsReply *reply = message;
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_files; i++)
		list = fs_json_append(list, file_json(page, reply->files[i]));
	*ret = FS_JSON_OBJECT({ "symbols", list });
	return NULL;
}

const struct fs_renderer fs_symbols_renderer = { list_text, list_json };

static struct fs_error *missing_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "CRASHES", .right_aligned = true }, { .title = "SELF", .right_aligned = true },
		{ .title = "TOTAL", .right_aligned = true },   { .title = "BUILD ID" },
		{ .title = "MODULE", .shrinks_to = 12 },       { 0 },
	};
	const Fs__MissingSymbolsReply *reply = message;
	if (!reply->n_builds)
		return NULL;
	struct fs_table table = { .page = page, .columns = columns };
	bool lacks_id = false;
	for (size_t i = 0; i < reply->n_builds; i++) {
		const Fs__MissingBuild *build = reply->builds[i];
		lacks_id |= !build->build_id.len;
		FS_TABLE_ROW(&table, fs_page_number(page, build->crashes),
			     fs_page_percent(page, build->samples, reply->samples),
			     fs_page_percent(page, build->total_samples, reply->samples),
			     build->build_id.len ? build_id_text(page, build->build_id) : "none",
			     build->module);
	}
	fs_table_finish(&table);
	fs_page_more(page, reply->n_builds, reply->scope, "builds");
	fs_page_blank_line(page);
	fs_page_paragraph(
		page, 0,
		fs_page_format(page,
			       "Of %s. To name a build, run 'fleetstack symbols upload FILE' on its "
			       "unstripped file or its debug file.%s",
			       fs_page_count(page, reply->samples, "sample", "samples"),
			       lacks_id ? " One without a build ID must first be linked with -Wl,--build-id."
					: ""));
	return NULL;
}

static struct fs_error *missing_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__MissingSymbolsReply *reply = message;
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_builds; i++) {
		const Fs__MissingBuild *build = reply->builds[i];
		json_t *item =
			FS_JSON_OBJECT({ "build_id", fs_json_optional(build_id_text(page, build->build_id)) },
				       { "module", json_string(build->module) },
				       { "crashes", fs_json_count(build->crashes) },
				       { "samples", fs_json_count(build->samples) },
				       { "total_samples", fs_json_count(build->total_samples) });
		list = fs_json_append(list, item);
	}
	*ret = FS_JSON_OBJECT({ "missing", list }, { "samples", fs_json_count(reply->samples) });
	return NULL;
}

const struct fs_renderer fs_missing_symbols_renderer = { missing_text, missing_json };
