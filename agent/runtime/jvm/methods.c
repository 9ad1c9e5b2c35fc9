#include <ctype.h>

#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

enum {
	SYMBOL_BYTES_MAX = 2 * FS_FUNCTION_MAX,
	HAS_LINES = 1, /* of a body's flags */
	LINES_MAX = 1 << 16,
	LONG_PAIR = 0xff,
	LINE_BITS = 3,
};

struct lined_site {
	struct fs_site site;
	const char *file;
	uint32_t line;
};

bool fs_jvm_put_symbol(const struct jvm *vm, uint64_t symbol, struct fs_buffer *out)
{
	size_t length = fs_jvm_get(vm, symbol, SYMBOL_LENGTH), size = FS_MIN(length, SYMBOL_BYTES_MAX);
	uint8_t *text = size ? fs_buffer_extend(out, size) : NULL;
	return text && fs_memory_read(&vm->space->memory, symbol + vm->layout.at[SYMBOL_TEXT], text, size) &&
	       !memchr(text, '\0', size);
}

bool fs_jvm_symbol_is(const struct jvm *vm, uint64_t symbol, const char *text)
{
	FS_AUTO(buffer) struct fs_buffer own = { 0 };
	return fs_jvm_put_symbol(vm, symbol, &own) && fs_equal(fs_buffer_text(&own), text);
}

uint64_t fs_jvm_pool_symbol(const struct jvm *vm, uint64_t pool, uint64_t index)
{
	return index && index < fs_jvm_get(vm, pool, POOL_LENGTH)
		       ? fs_jvm_word(vm, pool + vm->layout.at[POOL_SIZEOF] + index * WORD)
		       : 0;
}

/* The VM numbers these in the order in which a process happens to make them. */
static bool is_generated(const char *class)
{
	static const char *const generated[] = { "*$$Lambda*", "*.$Proxy[0-9]*", "*.$Proxy",
						 "jdk.internal.reflect.Generated*Accessor*", NULL };
	return fs_matches_any(generated, class);
}

static void drop_numbers(struct fs_buffer *name)
{
	const char *text = fs_buffer_text(name), *address = strstr(text, "+0x") ?: strstr(text, ".0x");
	if (address)
		fs_buffer_truncate(name, (size_t)(address - text));
	if (!is_generated(text))
		return;
	size_t size = name->size;
	while (size && (isdigit((unsigned char)text[size - 1]) || text[size - 1] == '$'))
		size--;
	fs_buffer_truncate(name, size);
	if (!fs_starts_with(text, "jdk.proxy") || !strstr(text, ".$Proxy"))
		return;
	fs_buffer_truncate(name, 0);
	fs_buffer_puts(name, "jdk.proxy.$Proxy");
}

bool fs_jvm_name_class(const struct jvm *vm, uint64_t class, struct fs_buffer *out)
{
	fs_buffer_truncate(out, 0);
	if (!fs_jvm_put_symbol(vm, fs_jvm_get(vm, class, CLASS_NAME), out))
		return false;
	for (size_t i = 0; i < out->size; i++)
		out->data[i] = out->data[i] == '/' ? '.' : out->data[i];
	drop_numbers(out);
	return !out->failed;
}

static bool set_site(struct jvm *vm, struct fs_site *site, struct fs_frame frame)
{
	site->variant = "";
	return !fs_failed(fs_frame_seal(&frame)) &&
	       (site->frame = fs_arena_copy(&vm->arena, &frame, sizeof frame));
}

/* As the sources are laid out: "shop/Cart.java". */
static const char *name_file(struct jvm *vm, uint64_t pool, const char *class, size_t package_size)
{
	FS_AUTO(buffer) struct fs_buffer path = { 0 };
	for (size_t i = 0; package_size && i <= package_size; i++)
		fs_buffer_append(&path, class[i] == '.' ? "/" : class + i, 1);
	return fs_jvm_put_symbol(vm, fs_jvm_pool_symbol(vm, pool, fs_jvm_get(vm, pool, POOL_SOURCE_FILE)),
				 &path)
		       ? fs_arena_strdup(&vm->arena, fs_buffer_text(&path))
		       : NULL;
}

/* A method's module is its package. */
static bool name_method(struct jvm *vm, struct method *method)
{
	static const char *const platform[] = { "java.*",    "javax.*",	 "jdk.*",   "sun.*",
						"com.sun.*", "kotlin.*", "scala.*", NULL };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	if (!fs_jvm_name_class(vm, fs_jvm_get(vm, method->pool, POOL_CLASS), &name))
		return false;
	const char *class = fs_buffer_text(&name), *dot = strrchr(class, '.');
	size_t package_size = dot ? (size_t)(dot - class) : 0;
	bool is_machinery = is_generated(class) || fs_matches_any(platform, class);
	struct fs_frame frame = { .runtime = FS_RUNTIME_JVM,
				  .file = "",
				  .flags = is_machinery ? FS_FRAME_MACHINERY : 0 };
	const char *package = dot ? fs_arena_copy(&vm->arena, class, package_size) : "[default package]";
	method->file = vm->wants_lines ? name_file(vm, method->pool, class, package_size) : NULL;
	fs_buffer_puts(&name, ".");
	if (!package || !fs_jvm_put_symbol(vm, method->name, &name) ||
	    !(frame.module = fs_text_clean(&vm->arena, package, FS_MODULE_MAX)) ||
	    !(frame.function = fs_text_clean(&vm->arena, fs_buffer_text(&name), FS_FUNCTION_MAX)) ||
	    !set_site(vm, &method->site, frame))
		return false;
	frame.flags |= FS_FRAME_INLINED;
	return set_site(vm, &method->inlined_site, frame);
}

/* A symbol starts with a count of references, which changes, and then a random number, which does not. */
static uint64_t mix_symbol(const struct jvm *vm, uint64_t key, uint64_t symbol)
{
	return fs_fold_mix(fs_fold_mix(key, symbol), fs_jvm_word(vm, symbol + sizeof(uint16_t)));
}

/* All but its names. */
static bool read_method(const struct jvm *vm, uint64_t address, struct method *ret)
{
	uint8_t copy[64];
	struct fs_memory memory = vm->space->memory;
	uint64_t body = address % WORD ? 0 : fs_jvm_get(vm, address, METHOD_BODY);
	if (!body || !fs_memory_read(&memory, body, copy, FS_MIN(sizeof copy, vm->layout.at[BODY_SIZEOF])))
		return false;
	memory.stack = (struct fs_region){ body, copy, FS_MIN(sizeof copy, vm->layout.at[BODY_SIZEOF]) };
	uint64_t pool = fs_jvm_layout_get(&vm->layout, &memory, body, BODY_POOL);
	*ret = (struct method){
		.address = address,
		.body = body,
		.pool = pool,
		.pool_cache = fs_jvm_get(vm, pool, POOL_CACHE),
		.name = fs_jvm_pool_symbol(vm, pool,
					   fs_jvm_layout_get(&vm->layout, &memory, body, BODY_NAME)),
		.code = body + vm->layout.at[BODY_SIZEOF],
		.code_size = (uint32_t)fs_jvm_layout_get(&vm->layout, &memory, body, BODY_CODE_SIZE),
		.has_lines = fs_jvm_layout_get(&vm->layout, &memory, body, BODY_FLAGS) & HAS_LINES,
	};
	uint64_t class_name = fs_jvm_get(vm, fs_jvm_get(vm, pool, POOL_CLASS), CLASS_NAME);
	uint64_t key = fs_fold_mix(fs_fold_mix(body, ret->pool_cache), ret->code_size);
	ret->identity = mix_symbol(vm, mix_symbol(vm, key, ret->name), class_name);
	return ret->name && class_name;
}

struct method *fs_jvm_method_at(struct jvm *vm, uint64_t address, int64_t taken)
{
	struct method **entry = fs_map_get(&vm->methods, &address, sizeof address),
		      *known = entry ? *entry : NULL;
	if (known && (!vm->space->runs || known->tenure.until >= taken))
		return known;
	int64_t began = fs_clock_boot();
	struct method method;
	if (!read_method(vm, address, &method))
		return vm->space->lags ? known
				       : NULL; /* its tenure has ended, but it still leads to its caller */
	if (known && known->identity == method.identity) {
		known->tenure.until = began;
		return known;
	}
	if (!name_method(vm, &method) ||
	    !(entry = fs_map_put(&vm->methods, &address, sizeof address, sizeof(void *), NULL)))
		return NULL;
	method.tenure = fs_jvm_new_tenure(vm, began);
	method.tenure.from =
		known ? began : method.tenure.from; /* a redefinition of a class is not counted */
	return *entry = fs_arena_copy(&vm->arena, &method, sizeof method);
}

/* The table follows the bytecodes. It is in no order. */
static uint32_t find_line_number(const struct jvm *vm, const struct method *method, uint32_t bytecode)
{
	struct fs_jvm_stream table = fs_jvm_stream_at(vm, method->code + method->code_size);
	uint32_t start = 0, line = 0, best_start = 0, best = 0;
	for (size_t i = 0; i < LINES_MAX; i++) {
		uint32_t pair = fs_jvm_stream_byte(&table);
		if (!pair)
			return table.failed ? 0 : best;
		start += pair == LONG_PAIR ? (uint32_t)fs_jvm_stream_signed(&table) : pair >> LINE_BITS;
		line += pair == LONG_PAIR ? (uint32_t)fs_jvm_stream_signed(&table) : pair % (1 << LINE_BITS);
		if (start == bytecode)
			return table.failed ? 0 : line;
		if (start < bytecode && start >= best_start) {
			best_start = start;
			best = line;
		}
	}
	return 0;
}

static bool find_line(const struct fs_site *site, struct fs_buffer *file, uint32_t *ret_line)
{
	const struct lined_site *lined = (const struct lined_site *)site;
	fs_buffer_puts(file, lined->file);
	*ret_line = lined->line;
	return lined->line && !file->failed;
}

const struct fs_site *fs_jvm_method_site(struct jvm *vm, const struct method *method, int64_t bytecode,
					 bool is_inlined, uint64_t start)
{
	const struct fs_site *plain = is_inlined ? &method->inlined_site : &method->site;
	if (!method->file || !method->has_lines || bytecode < 0 || bytecode >= method->code_size)
		return plain;
	uint64_t key[] = { (uintptr_t)plain, (uint64_t)bytecode, start };
	bool added = false;
	struct lined_site *lined = fs_map_put(&vm->sites, key, sizeof key, sizeof *lined, &added);
	if (!lined)
		return plain;
	if (added) {
		*lined = (struct lined_site){ *plain, method->file,
					      find_line_number(vm, method, (uint32_t)bytecode) };
		lined->site.function_start = start;
		lined->site.find_line = find_line;
	}
	return &lined->site;
}

const struct fs_site *fs_jvm_fixed_site(enum fixed_site which)
{
	static const char *const names[FIXED_SITES] = {
		[SITE_UNSURE] = "",
		[SITE_INTERPRETER] = "[interpreter]",
		[SITE_CALL_STUB] = "[call stub]",
		[SITE_DISPATCH_STUB] = "[dispatch stub]",
		[SITE_ADAPTER] = "[adapter]",
		[SITE_STUB] = "[stub]",
	};
	static struct fs_frame frames[FIXED_SITES];
	static struct fs_site sites[FIXED_SITES];
	if (!sites[which].frame) {
		frames[which] =
			(struct fs_frame){ .function = names[which],
					   .module = which == SITE_UNSURE ? "[java method]" : "[code cache]",
					   .runtime = FS_RUNTIME_JVM,
					   .file = "",
					   .flags = which == SITE_UNSURE ? 0 : FS_FRAME_MACHINERY };
		sites[which].variant = "";
		sites[which].frame = fs_failed(fs_frame_seal(&frames[which])) ? NULL : &frames[which];
	}
	return sites[which].frame ? &sites[which] : NULL;
}
