#include "aggregator/access/generated.h"

#include "common/base/file.h"

#define END_OF_LINE FS_CERTIFICATE_END "\n"

static struct fs_error *create(int dir, struct fs_arena *arena, struct fs_certificate *ret)
{
	FS_TRY(fs_authority_create(arena, ret));
	const char *both = fs_arena_printf(arena, "%s%s", ret->certificate, ret->key);
	FS_NEED(both);
	return fs_file_replace(dir, FS_AUTHORITY_FILE, both, strlen(both), true);
}

/* Leaves *ret empty if there is no such file. */
static struct fs_error *load(int dir, const char *name, struct fs_arena *arena, struct fs_certificate *ret)
{
	*ret = (struct fs_certificate){ "", "" };
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_AUTO(error) struct fs_error *error = fs_file_read(dir, name, 64 * FS_KIB, &text);
	if (error)
		return error->code == FS_GONE ? NULL : fs_take(error);
	const char *end = strstr(fs_buffer_text(&text), END_OF_LINE);
	if (!end)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s holds no certificate", name),
				       "restore it from a backup");
	end += strlen(END_OF_LINE);
	FS_NEED(ret->certificate = fs_arena_copy(arena, text.data, (size_t)(end - fs_buffer_text(&text))));
	FS_NEED(ret->key = fs_arena_strdup(arena, end));
	return NULL;
}

static struct fs_error *load_both(int dir, bool may_begin, struct fs_generated *out)
{
	struct fs_arena *arena = &out->strings;
	struct fs_certificate authority, previous;
	FS_TRY(load(dir, FS_AUTHORITY_FILE, arena, &authority));
	FS_TRY(load(dir, FS_PREVIOUS_AUTHORITY_FILE, arena, &previous));
	if (!*authority.certificate && !*previous.certificate && !may_begin)
		return fs_error_remedy(fs_error_new(FS_GONE, FS_AUTHORITY_FILE " is missing"),
				       "restore it, or restart for a new one that no host knows yet");
	if (!*authority.certificate)
		FS_TRY(create(dir, arena, &authority));
	FS_NEED(out->authorities =
			fs_arena_printf(arena, "%s%s", authority.certificate, previous.certificate));
	out->has_previous = *previous.certificate;
	/* Having the previous one sign the new would spare a step, but Mbed TLS 2.28 refuses that chain. */
	return fs_authority_issue(arena, out->has_previous ? &previous : &authority, FS_TLS_SERVER_NAME,
				  &out->server);
}

struct fs_error *fs_generated_load(int dir, bool may_begin, struct fs_generated *out)
{
	struct fs_error *error = load_both(dir, may_begin, out);
	return error ? fs_error_wrap(error, "use the authority in the data directory") : NULL;
}

void fs_cleanup_generated(struct fs_generated *generated)
{
	fs_arena_fini(&generated->strings);
}
