#include "agent/runtime/php/php.h"

#include "agent/runtime/interpreter/binary.h"
#include "agent/runtime/interpreter/frames.h"
#include "agent/runtime/php/stack.h"
#include "common/base/text.h"

static const char *const files[] = { "php*", "libphp*", "lsphp*", "frankenphp*", NULL };
static const char *const symbols[] = { "execute_ex", NULL };

/* No symbol holds the version, but each version adds functions. */
static void identify(struct php *php, const struct fs_binary *binary)
{
	bool is_8_2 = fs_binary_symbol(binary, "zend_atomic_bool_init") &&
		      !fs_binary_symbol(binary, "php_version_id");
	php->serial = fs_script_new_process();
	php->loop = fs_binary_symbol(binary, *symbols);
	php->is_thread_safe = fs_binary_symbol(binary, "executor_globals_id");
	php->globals = is_8_2 ? fs_binary_symbol(binary, "executor_globals") : 0;
}

static void release(void *state)
{
	struct php *php = state;
	fs_module_unref(php->module);
	fs_arena_fini(&php->arena);
	free(php);
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	struct fs_binary binary;
	struct php *php = *state;
	*ret_found = fs_binary_in_target(target, files, symbols, &binary);
	if (php &&
	    (!*ret_found || php->module != binary.mapping->module || php->bias != binary.mapping->bias)) {
		release(php);
		*state = php = NULL;
	}
	if (!*ret_found)
		return NULL;
	if (!php) {
		FS_NEED(*state = php = malloc(sizeof *php));
		*php = (struct php){ .module = fs_module_ref(binary.mapping->module),
				     .bias = binary.mapping->bias };
		identify(php, &binary);
	}
	php->target = target;
	php->space = space;
	space->claim(space->context);
	return NULL;
}

/* NULL if there is none. All that follows it is the script's own, and must not leave the host. */
static const char *find_script(const struct fs_region *line)
{
	static const char *const with_value[] = { "-[cdStz]",  "--php-ini",	   "--define", "--server",
						  "--docroot", "--zend-extension", NULL };
	static const char *const without_script[] = { "--", "-[rBRE]*", "--run*", "--process-[bce]*", NULL };
	size_t position = 0;
	fs_command_word(line, &position);
	for (const char *word;
	     (word = fs_command_word(line, &position)) && !fs_matches_any(without_script, word);) {
		if (*word != '-')
			return word;
		if (fs_matches_any(with_value, word))
			fs_command_word(line, &position);
	}
	return NULL;
}

static void describe(void *state, const struct fs_target *target, struct fs_application *application)
{
	const struct php *php = state;
	if (php->module != target->executable)
		return;
	application->is_hosted = true;
	const char *script = find_script(&php->space->command_line);
	if (script && fs_ends_with(script, ".php"))
		fs_name_after_script(script, ".php", application);
}

/* The opcache's buffer is shared memory. */
static bool has_jit(const struct php *php)
{
	FS_ARRAY_EACH(mapping, &php->target->mappings)
		if (mapping->module && !mapping->has_bias && fs_starts_with(mapping->module->name, "zero"))
			return true;
	return false;
}

static const char *find_problem(const void *state)
{
	const struct php *php = state;
	if (php->is_thread_safe)
		return "this build of PHP is thread-safe, so its stacks have native frames only; fix: run "
		       "one that "
		       "is not, such as php-fpm";
	if (!php->globals)
		return "this version of PHP is unknown, so its stacks have native frames only; fix: run PHP "
		       "8.2, or "
		       "a newer fleetstack";
	if (has_jit(php))
		return "PHP's JIT is on: stacks in its code have no outer native frames, and their lines may "
		       "be "
		       "stale; fix: set opcache.jit=disable";
	return NULL;
}

static bool is_machinery(const void *state, const struct fs_site *site)
{
	static const char *const callers[] = { "libffi*.so*", "ffi.so", "opcache.so", NULL };
	const struct php *php = state;
	if (fs_equal(site->frame->runtime, FS_RUNTIME_PHP))
		return !*site->frame->file; /* a built-in function */
	return site->module == php->module || fs_matches_any(callers, site->frame->module);
}

static void mark_machinery(void *state, struct fs_walk *walk)
{
	struct php *php = state;
	fs_script_mark_machinery(walk, &php->arena, php, is_machinery);
}

static void preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	struct fs_binary binary;
	struct php php = { .space = keeping->space };
	if (!fs_binary_in_dying(dying, files, symbols, &binary))
		return;
	keeping->space->claim(keeping->space->context);
	identify(&php, &binary);
	fs_php_keep_frames(&php);
}

const struct fs_runtime_ops fs_php_runtime = {
	.name = FS_RUNTIME_PHP,
	.detect = detect,
	.release = release,
	.plan_chain = fs_php_plan,
	.finish = fs_php_finish,
	.describe = describe,
	.find_problem = find_problem,
	.mark_machinery = mark_machinery,
	.preserve = preserve,
};
