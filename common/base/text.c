#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <utf8proc.h>

#include "common/base/hash.h"

bool fs_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);
	return length >= tail && fs_equal(text + length - tail, suffix);
}

const char *fs_path_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool fs_matches_any(const char *const *globs, const char *text)
{
	for (; *globs; globs++)
		if (fnmatch(*globs, text, 0) == 0)
			return true;
	return false;
}

char *fs_text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text;
}

char *fs_text_next_line(char **rest)
{
	return *rest && **rest ? strsep(rest, "\n") : NULL;
}

/* Returns the bytes to move on by. *ret is negative for a bad byte. */
static size_t next_character(const char *text, int32_t *ret)
{
	utf8proc_ssize_t size =
		utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), ret);
	return size > 0 ? (size_t)size : 1;
}

bool fs_text_is_clean(const char *text, size_t max)
{
	if (strnlen(text, max + 1) > max)
		return false;
	int32_t character = 0;
	while (*text && character >= 0)
		text += (signed char)*text > 0 ? 1 : next_character(text, &character);
	return character >= 0;
}

char *fs_text_clean(struct fs_arena *arena, const char *text, size_t max)
{
	if (fs_text_is_clean(text, max))
		return fs_arena_strdup(arena, text);

	enum {
		HASH_BYTES = 6,
		MARK_SIZE = sizeof "…#" - 1 + 2 * (size_t)HASH_BYTES
	};
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	size_t cut = 0;
	for (const char *rest = text; *rest && out.size <= max && !out.failed;) {
		int32_t character = 0;
		size_t size = next_character(rest, &character);
		if (character < 0)
			fs_buffer_puts(&out, "\uFFFD");
		else
			fs_buffer_append(&out, rest, size);
		rest += size;
		cut = out.size <= max - MARK_SIZE ? out.size : cut;
	}
	if (out.size > max) {
		struct fs_hash hash = fs_hash_bytes(text, strlen(text));
		char digits[2 * HASH_BYTES + 1];
		fs_buffer_truncate(&out, cut);
		fs_buffer_printf(&out, "…#%s", fs_text_hex(digits, hash.bytes, HASH_BYTES));
	}
	return out.failed ? NULL : fs_arena_copy(arena, out.data, out.size);
}

static bool moves_other_text(int32_t character)
{
	utf8proc_category_t category = utf8proc_category(character);
	return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
	       category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

void fs_text_escape(struct fs_buffer *out, const char *text)
{
	while (*text) {
		int32_t character = 0;
		size_t size = next_character(text, &character);
		if (character >= 0 && !moves_other_text(character))
			fs_buffer_append(out, text, size);
		else if (size == 1)
			fs_buffer_printf(out, "\\x%02x", (unsigned char)*text);
		else
			fs_buffer_printf(out, "\\u%04x", (unsigned)character);
		text += size;
	}
}

size_t fs_text_width(const char *text)
{
	size_t width = 0;
	while (*text) {
		int32_t character = 0;
		text += next_character(text, &character);
		width += character < 0 ? 1 : (size_t)utf8proc_charwidth(character);
	}
	return width;
}

size_t fs_text_fit(const char *text, size_t width)
{
	size_t length = 0;
	while (text[length]) {
		int32_t character = 0;
		size_t size = next_character(text + length, &character);
		size_t columns = character < 0 ? 1 : (size_t)utf8proc_charwidth(character);
		if (columns > width)
			break;
		width -= columns;
		length += size;
	}
	return length;
}

char *fs_text_hex(char *out, const void *data, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *bytes = data;
	for (size_t i = 0; i < size; i++) {
		out[2 * i] = digits[bytes[i] >> 4];
		out[2 * i + 1] = digits[bytes[i] & 15];
	}
	out[2 * size] = '\0';
	return out;
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t fs_text_slip(const char *typed, const char *known)
{
	size_t rows[3][65] = { 0 };
	size_t typed_length = strlen(typed), known_length = strlen(known);
	if (typed_length >= FS_COUNT(*rows) || known_length >= FS_COUNT(*rows))
		return SIZE_MAX;
	for (size_t j = 0; j <= known_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= typed_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *last = rows[(i + 2) % 3], *before_last = rows[(i + 1) % 3];
		row[0] = i;
		for (size_t j = 1; j <= known_length; j++) {
			size_t replaced = last[j - 1] + !same_letter(typed[i - 1], known[j - 1]);
			row[j] = FS_MIN(replaced, FS_MIN(last[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && same_letter(typed[i - 1], known[j - 2]) &&
			    same_letter(typed[i - 2], known[j - 1]))
				row[j] = FS_MIN(row[j], before_last[j - 2] + 1);
		}
	}
	size_t distance = rows[typed_length % 3][known_length];
	size_t allowed = known_length < 5 ? 1 : FS_MAX(2, known_length / 3);
	return distance <= allowed ? distance : SIZE_MAX;
}

void fs_nearest_offer(struct fs_nearest *nearest, const char *name)
{
	/* In halves of an edit: a start ranks behind one edit, and any other part behind two. */
	size_t length = strlen(nearest->typed), slip = fs_text_slip(nearest->typed, name);
	size_t distance = slip == SIZE_MAX ? slip : 2 * slip;
	const char *part = length ? strcasestr(name, nearest->typed) : NULL;
	if (part && (part == name || length > 2))
		distance = FS_MIN(distance, part == name ? 3U : 5U);
	if (distance < (nearest->name ? nearest->distance : SIZE_MAX)) {
		nearest->name = name;
		nearest->distance = distance;
	}
}

static bool parse_digits(const char *text, uint64_t *ret, char **ret_end)
{
	errno = 0;
	*ret = strtoull(text, ret_end, 10);
	return isdigit((unsigned char)*text) && errno == 0;
}

bool fs_parse_uint(const char *text, uint64_t *ret)
{
	char *end = NULL;
	return parse_digits(text, ret, &end) && !*end;
}

struct fs_error *fs_parse_size(const char *text, uint64_t *ret)
{
	static const char prefixes[] = "kmgt";
	uint64_t value = 0;
	char *unit = NULL;
	bool valid = parse_digits(text, &value, &unit);
	unit += strspn(unit, " ");
	const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
	unsigned shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;
	unit += prefix != NULL;
	valid = valid && (!*unit || strcasecmp(unit, "b") == 0 || (prefix && strcasecmp(unit, "ib") == 0));
	if (!valid || value > UINT64_MAX >> shift)
		return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a size", text),
				       "write a whole number and a unit, as in 512K, 256M or 2G");
	*ret = value << shift;
	return NULL;
}
