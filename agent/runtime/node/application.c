/* The application is a script, or the package that it belongs to. */
#include <jansson.h>
#include <limits.h>

#include "agent/runtime/node/internal.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define PACKAGE_BYTES_MAX (128 * FS_KIB)

enum {
	LEVELS_MAX = 5
};

/*
 * NULL if there is none, or the process has put a title over its command line. *ret_is_doubtful: it may be
 * the value of an option that we do not know.
 */
static const char *find_script(const struct fs_region *command_line, bool *ret_is_doubtful)
{
	static const char *const without_script[] = { "-", "-e", "-p", "-pe", "--eval*", "--print*", NULL };
	static const char *const with_value[] = { "-r",
						  "--require",
						  "--import",
						  "--loader",
						  "--experimental-loader",
						  "-C",
						  "--conditions",
						  "--env-file*",
						  "--title",
						  "--input-type",
						  "--*-dir",
						  "--*-port",
						  "--*-config",
						  "--disable-warning",
						  "--unhandled-rejections",
						  "--watch-path",
						  "--dns-result-order",
						  "--max-http-header-size",
						  "--redirect-warnings",
						  NULL };
	const char *words = (const char *)command_line->data;
	bool is_value = true; /* the program's name is skipped like one */
	for (size_t at = 0; at < command_line->size && memchr(words + at, '\0', command_line->size - at);
	     at += strlen(words + at) + 1) {
		const char *word = words + at;
		if (!is_value && fs_matches_any(without_script, word))
			return NULL;
		if (!is_value && *word != '-')
			return *word ? word : NULL;
		bool is_bare = !is_value && !strchr(word, '=');
		is_value = is_bare && fs_matches_any(with_value, word);
		*ret_is_doubtful = is_bare && !is_value;
	}
	return NULL;
}

static bool read_package(const struct fs_space *space, const char *folder, struct fs_buffer *name)
{
	char path[PATH_MAX + sizeof "/package.json"];
	snprintf(path, sizeof path, "%s/package.json", folder);
	FS_AUTO(fd) int fd = space->open_path(space->context, path);
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fd < 0 || fs_failed(fs_file_read_all(fd, PACKAGE_BYTES_MAX, &text)))
		return false;
	json_t *package = json_loadb(fs_buffer_text(&text), text.size, 0, NULL);
	fs_buffer_puts(name, json_string_value(json_object_get(package, "name")) ?: "");
	json_decref(package);
	return name->size;
}

/* The script may itself be a package's folder. */
static bool find_package(const struct fs_space *space, const char *script, struct fs_buffer *name)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof folder, "%s%s", *script == '/' ? "" : "./", script);
	for (size_t level = 0; level < LEVELS_MAX && !strstr(script, ".."); level++) {
		char *slash = strrchr(folder, '/');
		if (read_package(space, folder, name))
			return true;
		if (!slash)
			break;
		*slash = '\0';
	}
	return false;
}

static bool is_script(const struct fs_space *space, const char *word)
{
	if (fs_matches_any((const char *const[]){ "*.[jt]s", "*.[cm][jt]s", NULL }, word))
		return true;
	FS_AUTO(fd) int fd = space->open_path(space->context, word);
	char start[2];
	return fd >= 0 && fs_read_at(fd, start, sizeof start, 0) && memcmp(start, "#!", sizeof start) == 0;
}

void fs_node_name_application(const struct fs_space *space, char *name, size_t size)
{
	bool is_doubtful = false;
	const char *script = find_script(&space->command_line, &is_doubtful);
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (script && !find_package(space, script, &text) && (!is_doubtful || is_script(space, script))) {
		fs_buffer_puts(&text, fs_path_name(script));
		if (fs_matches_any((const char *const[]){ "?*.js", "?*.[cm]js", NULL },
				   fs_buffer_text(&text)))
			fs_buffer_truncate(
				&text, (size_t)(strrchr(fs_buffer_text(&text), '.') - fs_buffer_text(&text)));
	}
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	snprintf(name, size, "%s", fs_text_clean(&arena, fs_buffer_text(&text), size - 1) ?: "");
}
