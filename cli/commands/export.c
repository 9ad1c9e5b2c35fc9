/* The commands that write a whole profile to a file. */
#include <errno.h>

#include "cli/commands/invocation.h"
#include "cli/commands/narrowing.h"
#include "cli/commands/sides.h"
#include "cli/commands/whole_profile.h"
#include "cli/render/output.h"
#include "cli/render/profile.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* Each pair is in the order of its command's --format, after "auto". */
enum format {
	FORMAT_HTML,
	FORMAT_SVG,
	FORMAT_PPROF,
	FORMAT_FOLDED
};

static const struct {
	const char *name, *endings[5], *reader;
} formats[] = {
	[FORMAT_HTML] = { "html", { ".html", ".htm" }, "Open it in a browser; it needs no network." },
	[FORMAT_SVG] = { "svg", { ".svg" }, "" },
	[FORMAT_PPROF] = { "pprof", { ".gz", ".pprof", ".prof" }, "Open it with 'go tool pprof'." },
	[FORMAT_FOLDED] = { "folded", { ".folded", ".collapsed", ".txt" }, "" },
};

struct output {
	const char *path; /* NULL for standard output */
	enum format format;
};

static bool is_named_for(const char *path, enum format format)
{
	const char *ending = path ? strrchr(fs_path_name(path), '.') : NULL;
	for (const char *const *known = formats[format].endings; ending && *known; known++)
		if (strcasecmp(ending, *known) == 0)
			return true;
	return false;
}

/* `usual` is the first of the command's two formats. */
static struct fs_error *choose_output(const struct fs_invocation *invocation, const char *path,
				      enum format usual, struct output *ret)
{
	ret->path = path && !fs_equal(path, "-") ? path : NULL;
	unsigned asked = invocation->export.format;
	ret->format = usual + (asked ? asked - 1 : is_named_for(ret->path, usual + 1));
	if (!asked && ret->path && usual == FORMAT_HTML && !is_named_for(ret->path, ret->format))
		return fs_error_new(FS_USAGE,
				    "the name '%s' tells no format; fix: end it in .html or .svg, or give "
				    "--format",
				    ret->path);
	if (!ret->path && invocation->json)
		return fs_error_new(FS_USAGE,
				    "--json describes the file that was written; fix: give -o FILE");
	if (!ret->path && ret->format == FORMAT_PPROF && isatty(STDOUT_FILENO))
		return fs_error_new(FS_USAGE,
				    "pprof is binary, and this is a terminal; fix: give -o cpu.pb.gz, or "
				    "--format folded");
	return NULL;
}

static struct fs_error *render(struct fs_paths *paths, const struct fs_caption *caption, enum format format,
			       bool inverted, struct fs_buffer *out)
{
	switch (format) {
	case FORMAT_HTML:
		return fs_flame_write_html(paths, caption, inverted, out);
	case FORMAT_SVG:
		if (inverted)
			fs_paths_invert(paths);
		return fs_flame_write_svg(paths, caption, inverted, out);
	case FORMAT_PPROF:
		return fs_pprof_write(paths, caption, out);
	default:
		fs_folded_write(paths, out);
		return fs_buffer_check(out);
	}
}

/* In place, so that a link, a pipe or a device stays what it is. */
static struct fs_error *save(const char *path, const struct fs_buffer *content)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		return fs_error_remedy(fs_error_os(errno, "create %s", path), "name another file with -o");
	struct fs_error *error = fs_write_all(fd, content->data, content->size);
	if (close(fd) != 0 && !error)
		error = fs_error_os(errno, "close it");
	return error ? fs_error_wrap(error, "write %s", path) : NULL;
}

static struct fs_error *report(const struct fs_invocation *invocation, struct output output,
			       const struct fs_whole_profile *profile, size_t size)
{
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	const Fs__Scope *scope = profile->scopes[FS_PATH_NEW];
	const Fs__Coverage *base = profile->coverages[FS_PATH_BASE];
	size_t stacks = profile->paths.paths.count;
	if (!invocation->json) {
		fs_page_paragraph(&page, 2,
				  fs_page_format(&page, "Wrote %s: %s, %s.%s%s", output.path,
						 fs_page_count(&page, stacks, "stack", "stacks"),
						 fs_page_size(&page, size),
						 *formats[output.format].reader ? " " : "",
						 formats[output.format].reader));
		fs_coverage_text(&page, profile->coverages[FS_PATH_NEW]);
		return fs_page_print(&page);
	}
	const char *path = fs_text_clean(invocation->arena, output.path, FS_STRING_MAX);
	FS_NEED(path);
	json_t *range = FS_JSON_OBJECT({ "since", fs_json_time(scope->since_ns) },
				       { "until", fs_json_time(scope->until_ns) },
				       { "total", fs_json_count(stacks) });
	fs_page_json(&page,
		     FS_JSON_OBJECT({ "file", json_string(path) },
				    { "format", json_string(formats[output.format].name) },
				    { "bytes", fs_json_count(size) }, { "stacks", fs_json_count(stacks) },
				    { "coverage", fs_coverage_json(profile->coverages[FS_PATH_NEW]) },
				    { "base_coverage", base ? fs_coverage_json(base) : json_null() },
				    { "scope", fs_json_merge(range, fs_retention_json(scope)) }),
		     false);
	return fs_page_print(&page);
}

/* `filters` has one for each side; the base's is NULL unless they are compared. */
static struct fs_error *write_profile(const struct fs_invocation *invocation, struct output output,
				      Fs__Filter *const *filters)
{
	FS_AUTO(whole_profile)
	struct fs_whole_profile profile = { .paths = { .arena = invocation->arena,
						       .marks_cuts = output.format <= FORMAT_SVG } };
	FS_AUTO(page) struct fs_page file = { .arena = invocation->arena };
	FS_WAITING("the stacks");
	bool compares = filters[FS_PATH_BASE];
	struct fs_caption caption = {
		.title = compares ? "Change in CPU"
				  : fs_page_format(&file, "CPU of %s",
						   fs_filter_title(&file, filters[FS_PATH_NEW])),
		.sides = { "", "" }
	};
	for (size_t side = 0; side <= (compares ? FS_PATH_BASE : FS_PATH_NEW); side++) {
		FS_TRY(fs_whole_profile_fetch(invocation, filters[side], side, &profile));
		if (*profile.scopes[side]->note)
			fs_log(FS_LOG_WARNING, "range", "%s", profile.scopes[side]->note);
		caption.sides[side] = fs_whole_profile_text(&file, &profile, side);
		if (compares)
			caption.sides[side] =
				fs_page_format(&file, "%s: %s; %s", side == FS_PATH_BASE ? "Base" : "New",
					       fs_filter_title(&file, filters[side]), caption.sides[side]);
	}
	caption.since = profile.scopes[FS_PATH_NEW]->since_ns;
	caption.until = profile.scopes[FS_PATH_NEW]->until_ns;
	FS_TRY(fs_paths_finish(&profile.paths, invocation->limit));
	FS_TRY(render(&profile.paths, &caption, output.format, invocation->export.inverted, &file.text));
	if (!output.path)
		return fs_page_print(&file);
	return save(output.path, &file.text) ?: report(invocation, output, &profile, file.text.size);
}

static struct fs_error *run_flame(struct fs_invocation *invocation)
{
	bool asks_svg = invocation->export.format == 1 + FORMAT_SVG;
	struct output output;
	Fs__Filter *filters[FS_PATH_SIDES] = { 0 };
	FS_TRY(choose_output(invocation,
			     invocation->export.output
				     ?: asks_svg ? "flame.svg"
						 : "flame.html",
			     FORMAT_HTML, &output));
	if (invocation->export.diff || invocation->profile.base.count || invocation->profile.latest.count)
		FS_TRY(fs_invocation_sides(invocation, &filters[FS_PATH_BASE], &filters[FS_PATH_NEW]));
	else
		FS_TRY(fs_invocation_filter(invocation, &filters[FS_PATH_NEW]));
	return write_profile(invocation, output, filters);
}

// clang-format off
static const struct fs_option flame_options[] = {
	{ .name = "output", .letter = 'o', .arg = "FILE", FS_OPTION_TEXT(struct fs_invocation, export.output),
	  .command_line_only = true, .help = "Write this file, or - for standard output (default flame.html)" },
	{ .name = "format", .arg = "auto|html|svg", .preset = "auto", .command_line_only = true,
	  FS_OPTION_CHOICE(struct fs_invocation, export.format), .help = "auto goes by the file's name" },
	{ .name = "inverted", FS_OPTION_FLAG(struct fs_invocation, export.inverted), .command_line_only = true,
	  .help = "Start from the functions that use the CPU, with their callers below" },
	{ .name = "diff", FS_OPTION_FLAG(struct fs_invocation, export.diff), .command_line_only = true,
	  .help = "Colour by what got hotter between the service's last two releases, or between --base "
		  "and --new" },
	FS_SIDES_OPTIONS,
	FS_KERNEL_OPTION,
	FS_NARROWING_OPTIONS,
	{ 0 },
};
// clang-format on

const struct fs_command fs_flame_command = {
	.name = "flame",
	.summary = "A flame graph, as a web page or as SVG",
	.description = "Draws every sampled stack. A box is as wide as its share of the CPU time, and\n"
		       "what it calls is below it. The page is one file that needs no network: click\n"
		       "to zoom, search, or invert it.",
	.example = "flame --service nginx --since 15m -o nginx.html",
	.more_examples = "flame --service nginx --diff\n"
			 "flame --base host=web-1 --new host=web-7 -o web-7.svg",
	.options = flame_options,
	.default_span = FS_HOUR,
	.run = run_flame,
};

static struct fs_error *run_export(struct fs_invocation *invocation)
{
	struct output output;
	Fs__Filter *filters[FS_PATH_SIDES] = { 0 };
	FS_TRY(choose_output(invocation, invocation->export.output, FORMAT_PPROF, &output));
	FS_TRY(fs_invocation_filter(invocation, &filters[FS_PATH_NEW]));
	return write_profile(invocation, output, filters);
}

// clang-format off
static const struct fs_option export_options[] = {
	{ .name = "output", .letter = 'o', .arg = "FILE", FS_OPTION_TEXT(struct fs_invocation, export.output),
	  .command_line_only = true, .help = "Write this file, not standard output" },
	{ .name = "format", .arg = "auto|pprof|folded", .preset = "auto", .command_line_only = true,
	  FS_OPTION_CHOICE(struct fs_invocation, export.format),
	  .help = "auto is pprof, unless the file's name ends in .folded, .collapsed or .txt" },
	FS_KERNEL_OPTION,
	FS_NARROWING_OPTIONS,
	{ 0 },
};
// clang-format on

const struct fs_command fs_export_command = {
	.name = "export",
	.summary = "A profile for other tools: pprof, or folded stacks",
	.description = "Writes every sampled stack, for 'go tool pprof' or for the tools that read\n"
		       "folded stacks. The totals are those of 'top'.",
	.example = "export --service nginx --format pprof -o nginx.pb.gz",
	.more_examples = "export --since 15m --format folded",
	.options = export_options,
	.default_span = FS_HOUR,
	.run = run_export,
};
