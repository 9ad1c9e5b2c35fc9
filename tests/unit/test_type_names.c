/* The names of .NET's types, from the runtime's spelling and from a user's. */
#include "agent/runtime/dotnet/heap/reader.h"
#include "tests/unit/support.h"

static const char *const names[][2] = {
	{ "System.Byte[]", "System.Byte[]" },
	{ "Shop.Cart+Line[,][]", "Shop.Cart.Line[,][]" },
	{ "System.Int32*[]", "System.Int32*[]" },
	{ "A.List`1[[System.String[], Core]][]", "A.List<System.String[]>[]" },
	{ "A.Map`2+Entry[[System.Int32, Core],[A.List`1[[B.C, D, Version=1.0]], Core]][]",
	  "A.Map<System.Int32, A.List<B.C>>.Entry[]" },
	{ "A.Builder`1+Box`1[[B.R, Core],[B.P+<Run>d__3, App]]", "A.Builder<B.R>.Box<B.P.<Run>d__3>" },
	{ "A.Map`2[B.K,A.List`1[B.V]]", "A.Map<B.K, A.List<B.V>>" },
	{ "A.P+<I<K\\,V>-Get>d__1", "A.P.<I<K,V>-Get>d__1" },
};

static void a_name_reads_as_in_csharp(void **state FS_UNUSED)
{
	for (size_t i = 0; i < FS_COUNT(names); i++) {
		FS_AUTO(buffer) struct fs_buffer out = { 0 };
		fs_type_put_name(&out, names[i][0]);
		assert_string_equal(fs_buffer_text(&out), names[i][1]);
	}
}

static void a_name_that_is_cut_is_read_no_further(void **state FS_UNUSED)
{
	for (size_t i = 0; i < FS_COUNT(names); i++) {
		for (size_t length = 0; names[i][0][length]; length++) {
			FS_AUTO(free) char *cut = strndup(names[i][0], length);
			FS_AUTO(buffer) struct fs_buffer out = { 0 };
			fs_type_put_name(&out, cut);
			assert_true(out.size <= length + 2);
		}
	}
}

static void nesting_without_end_takes_bounded_stack(void **state FS_UNUSED)
{
	FS_AUTO(buffer) struct fs_buffer raw = { 0 };
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	for (size_t i = 0; i < 1000000; i++)
		fs_buffer_puts(&raw, "A`1[[");
	fs_type_put_name(&out, fs_buffer_text(&raw));
	assert_in_range(out.size, 1, 1000);
}

static void a_pattern_may_have_keywords_and_no_spaces(void **state FS_UNUSED)
{
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	fs_type_respell("*Map<int,string[,]>", &out);
	assert_string_equal(fs_buffer_text(&out), "*Map<System.Int32, System.String[,]>");
}

RUN_CASES(CASE(a_name_reads_as_in_csharp), CASE(a_name_that_is_cut_is_read_no_further),
	  CASE(nesting_without_end_takes_bounded_stack), CASE(a_pattern_may_have_keywords_and_no_spaces))
