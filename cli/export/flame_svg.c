#include <math.h>

#include "cli/export/flame.h"
#include "cli/render/names.h"
#include "common/base/text.h"

/* In pixels. */
enum {
	WIDTH = 1200,
	MARGIN = 10,
	ROW = 18,
	HEADER = 5 * ROW + MARGIN,
	LETTERS_MIN = 5,
};
#define FALSE_ALARMS 0.01
#define BOX_MIN 0.5
#define LETTER_WIDTH 7.25

/* A box whose left edge is known, and not yet its right one. */
struct open_box {
	uint32_t function;
	struct fs_weight before[FS_PATH_SIDES]; /* of all paths to its left */
};

struct drawing {
	struct fs_page page; /* its text is the boxes */
	const struct fs_paths *paths;
	bool compares;
	struct fs_weight passed[FS_PATH_SIDES];
	FS_ARRAY(struct open_box) open;
	size_t rows;
};

static void fs_cleanup_drawing(struct drawing *drawing)
{
	fs_buffer_fini(&drawing->page.text);
	fs_array_fini(&drawing->open);
}

/* As "#rrggbb", since not every program that reads SVG knows hsl(). page/flame.js has the same colours. */
static const char *hsl(struct fs_page *page, double hue, double saturation, double lightness)
{
	static const double offsets[] = { 0, 8, 4 };
	unsigned colour = 0;
	for (size_t i = 0; i < FS_COUNT(offsets); i++) {
		double k = fmod(offsets[i] + hue / 30, 12),
		       reach = saturation * fmin(lightness, 1 - lightness);
		double level = lightness - reach * fmax(-1, fmin(fmin(k - 3, 9 - k), 1));
		colour = colour << 8 | (unsigned)lround(255 * level);
	}
	return fs_page_format(page, "#%06x", colour);
}

static const char *runtime_colour(struct fs_page *page, const char *runtime, double shade)
{
	int hue = fs_flame_hue(runtime);
	return hue < 0 ? hsl(page, 0, 0, 0.85) : hsl(page, hue - 4 + 8 * shade, 0.8, 0.8 - 0.1 * shade);
}

static const char *change_colour(struct fs_page *page, double change)
{
	return change == 0 ? hsl(page, 0, 0, 0.9)
			   : hsl(page, change > 0 ? 4 : 214, 0.9, 0.9 - 0.26 * fabs(change));
}

static double share(const struct fs_paths *paths, const struct fs_weight *weights, enum fs_path_side side)
{
	return fs_percent(weights[side].cpu_ns, fs_paths_whole(paths, side).cpu_ns) / 100;
}

/* Samples of unequal weight tell less than their number says. */
static double effective_samples(const struct fs_paths *paths, const struct fs_weight *weights,
				enum fs_path_side side)
{
	struct fs_weight whole = fs_paths_whole(paths, side), part = weights[side];
	double like_part = part.cpu_ns ? (double)part.samples / share(paths, weights, side) : INFINITY;
	return fmin((double)whole.samples, like_part);
}

static double divergence(double seen, double expected)
{
	return (seen > 0 ? seen * log(seen / expected) : 0) +
	       (seen < 1 ? (1 - seen) * log((1 - seen) / (1 - expected)) : 0);
}

/* From -1 (gone) to 1 (new); 0 if sampling could explain the difference, by the rule of `diff`. */
static double change_of(const struct fs_paths *paths, const struct fs_weight *weights)
{
	double now = share(paths, weights, FS_PATH_NEW), before = share(paths, weights, FS_PATH_BASE);
	double news = effective_samples(paths, weights, FS_PATH_NEW),
	       bases = effective_samples(paths, weights, FS_PATH_BASE);
	double pooled = (now * news + before * bases) / (news + bases);
	double evidence = news * divergence(now, pooled) + bases * divergence(before, pooled);
	bool is_real = evidence > log(2 * (double)paths->functions.count / FALSE_ALARMS);
	return is_real ? (now - before) / fmax(now, before) : 0;
}

static const char *weight_text(struct drawing *drawing, const struct fs_weight *weights)
{
	struct fs_page *page = &drawing->page;
	struct fs_weight totals[] = { fs_paths_whole(drawing->paths, FS_PATH_NEW),
				      fs_paths_whole(drawing->paths, FS_PATH_BASE) };
	const char *now = fs_page_percent(page, weights[FS_PATH_NEW].cpu_ns, totals[FS_PATH_NEW].cpu_ns);
	if (!drawing->compares)
		return fs_page_format(page, "%s of CPU, %s, %s", now,
				      fs_page_seconds(page, weights[FS_PATH_NEW].cpu_ns),
				      fs_page_count(page, weights[FS_PATH_NEW].samples, "sample", "samples"));
	return fs_page_format(
		page, "%s → %s of CPU%s",
		fs_page_percent(page, weights[FS_PATH_BASE].cpu_ns, totals[FS_PATH_BASE].cpu_ns), now,
		change_of(drawing->paths, weights) == 0 ? ", within noise" : "");
}

static void put_text(struct fs_buffer *out, double x, size_t row_top, const char *style, const char *text)
{
	fs_buffer_printf(out, "<text x=\"%.1f\" y=\"%zu\"%s>", x, row_top + 13, style);
	fs_flame_put_markup(out, text);
	fs_buffer_puts(out, "</text>");
}

static void put_box(struct drawing *drawing, const struct fs_path_function *function, size_t row,
		    const struct fs_weight *before)
{
	struct fs_page *page = &drawing->page;
	struct fs_weight weights[FS_PATH_SIDES];
	for (size_t side = 0; side < FS_PATH_SIDES; side++)
		weights[side] = (struct fs_weight){ drawing->passed[side].samples - before[side].samples,
						    drawing->passed[side].cpu_ns - before[side].cpu_ns };
	double scale = (WIDTH - 2 * MARGIN) / (double)FS_MAX(drawing->paths->totals[FS_PATH_NEW].cpu_ns, 1);
	double x = MARGIN + scale * (double)before[FS_PATH_NEW].cpu_ns,
	       width = scale * (double)weights[FS_PATH_NEW].cpu_ns;
	if (width < BOX_MIN)
		return;
	drawing->rows = FS_MAX(drawing->rows, row + 1);
	const char *colour =
		drawing->compares ? change_colour(page, change_of(drawing->paths, weights))
				  : runtime_colour(page, function->runtime, fs_flame_shade(function->name));
	fs_buffer_puts(&page->text, "<g><title>");
	fs_flame_put_markup(&page->text,
			    fs_page_format(page, "%s: %s%s%s", function->name, weight_text(drawing, weights),
					   *function->module ? ", in " : "", function->module));
	fs_buffer_printf(&page->text,
			 "</title><rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>", x,
			 HEADER + row * ROW, width - fmin(1, width / 4), ROW - 1, colour);
	size_t letters = (size_t)(fmax(width - 6, 0) / LETTER_WIDTH);
	if (letters >= LETTERS_MIN)
		put_text(&page->text, x + 3, HEADER + row * ROW, "",
			 fs_page_shorten(page, function->name, letters));
	fs_buffer_puts(&page->text, "</g>\n");
}

static void close_down_to(struct drawing *drawing, size_t depth)
{
	while (drawing->open.count > depth) {
		size_t row = drawing->open.count--;
		const struct open_box *box = &drawing->open.items[row - 1];
		put_box(drawing, &drawing->paths->functions.items[box->function], row, box->before);
	}
}

static struct fs_error *put_boxes(struct drawing *drawing)
{
	const struct fs_paths *paths = drawing->paths;
	for (size_t i = 0; i < paths->paths.count; i++) {
		const struct fs_path *path = &paths->paths.items[i];
		close_down_to(drawing, fs_paths_shared(paths, i));
		while (drawing->open.count < path->length) {
			struct open_box box = { .function = path->functions[drawing->open.count] };
			memcpy(box.before, drawing->passed, sizeof box.before);
			FS_NEED(fs_array_push(&drawing->open, box));
		}
		for (size_t side = 0; side < FS_PATH_SIDES; side++)
			fs_weight_add(&drawing->passed[side], path->weights[side]);
	}
	close_down_to(drawing, 0);
	put_box(drawing, &(struct fs_path_function){ "all", "", "", "" }, 0,
		(struct fs_weight[FS_PATH_SIDES]){ 0 });
	return NULL;
}

/* Moves *x past it. */
static void put_key(struct fs_buffer *out, double *x, const char *colour, const char *text)
{
	size_t top = HEADER - ROW - MARGIN / 2;
	fs_buffer_printf(out, "<rect x=\"%.1f\" y=\"%zu\" width=\"11\" height=\"11\" fill=\"%s\"/>", *x,
			 top + 3, colour);
	put_text(out, *x + 15, top, "", text);
	*x += 30 + LETTER_WIDTH * (double)fs_text_width(text);
}

static void put_legend(struct drawing *drawing, struct fs_buffer *out)
{
	struct fs_page *page = &drawing->page;
	double x = MARGIN;
	if (drawing->compares) {
		put_key(out, &x, change_colour(page, 0.8), "hotter");
		put_key(out, &x, change_colour(page, -0.8), "cooler");
		put_key(out, &x, change_colour(page, 0), "within noise");
		return;
	}
	FS_AUTO(map) struct fs_map seen = { 0 };
	FS_ARRAY_EACH(function, &drawing->paths->functions) {
		bool added = false;
		out->failed |=
			!fs_map_put(&seen, function->runtime, strlen(function->runtime) + 1, 0, &added);
		if (added && *function->runtime)
			put_key(out, &x, runtime_colour(page, function->runtime, 0.5), function->runtime);
	}
}

struct fs_error *fs_flame_write_svg(const struct fs_paths *paths, const struct fs_caption *caption,
				    bool inverted, struct fs_buffer *out)
{
	FS_AUTO(drawing)
	struct drawing drawing = { .page.arena = paths->arena,
				   .paths = paths,
				   .compares = *caption->sides[FS_PATH_BASE] };
	FS_TRY(put_boxes(&drawing));
	size_t height = HEADER + drawing.rows * ROW + MARGIN;
	fs_buffer_printf(
		out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
		"width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\" font-family=\"monospace\" "
		"font-size=\"12\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height);
	put_text(out, MARGIN, MARGIN, " font-size=\"16\" font-weight=\"bold\"",
		 fs_page_format(&drawing.page, "%s%s", caption->title, inverted ? ", inverted" : ""));
	size_t top = MARGIN + ROW + 4;
	for (size_t side = drawing.compares ? FS_PATH_SIDES : 1; side--; top += ROW)
		put_text(out, MARGIN, top, " fill=\"#57606a\"", caption->sides[side]);
	put_legend(&drawing, out);
	fs_buffer_printf(out, "\n%s</svg>\n", fs_buffer_text(&drawing.page.text));
	return fs_buffer_check(&drawing.page.text) ?: fs_buffer_check(out);
}
