// Every shape of method that the compiler gives a name of its own. Each says what a developer would call it.
// The program prints what the runtime knows of those frames, then stays until its input ends.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;
using Shop;
using static Shop.Probe;

Here("Program.Main");
Run(() => Here("Program.Main.<lambda>"));
await Wait(async () => { await Task.Yield(); Here("Program.Main.<lambda>"); });
void Top() => Here("Program.Main.Top");
Top();
await Tour.All();
Console.WriteLine("ready");
Console.ReadLine();

namespace Shop
{
    class Cart : IEquatable<KeyValuePair<int, Cart>>, IEnumerable<int>, IDisposable
    {
        static Cart()
        {
            Here("Shop.Cart.<static constructor>");
            Run(() => Here("Shop.Cart.<static constructor>.<lambda>"));
        }

        public Cart()
        {
            Here("Shop.Cart.Cart");
            Run(() => Here("Shop.Cart.Cart.<lambda>"));
            Wait(async () => { await Task.CompletedTask; Here("Shop.Cart.Cart.<lambda>"); }).Wait();
        }

        public int Total => Here("Shop.Cart.get_Total");
        public int Add(int count) => Here("Shop.Cart.Add");
        public int Add(string item) => Here("Shop.Cart.Add");
        void IDisposable.Dispose() => Run(() => Here("Shop.Cart.IDisposable.Dispose.<lambda>"));
        IEnumerator IEnumerable.GetEnumerator() => null;

        bool IEquatable<KeyValuePair<int, Cart>>.Equals(KeyValuePair<int, Cart> other) =>
            Here("Shop.Cart.IEquatable<KeyValuePair<Int32, Cart>>.Equals") == 0;

        IEnumerator<int> IEnumerable<int>.GetEnumerator()
        {
            try { yield return Here("Shop.Cart.IEnumerable<Int32>.GetEnumerator"); }
            finally { Here("Shop.Cart.IEnumerable<Int32>.GetEnumerator"); }
        }

        public struct Line
        {
            public static int Größe() => Here("Shop.Cart.Line.Größe");
        }
    }

    class Shelf<TKey, TValue>
    {
        public static int Put() => Run(() => Here("Shop.Shelf<TKey, TValue>.Put.<lambda>"));

        public class Row<TItem>
        {
            public static async Task Sort<TOrder>(TOrder order)
            {
                await Task.Yield();
                Here("Shop.Shelf<TKey, TValue>.Row<TItem>.Sort<TOrder>");
                Run(() => Here("Shop.Shelf<TKey, TValue>.Row<TItem>.Sort<TOrder>.<lambda>") + $"{order}".Length);
            }
        }
    }

    file class Secret<T>
    {
        public Secret() => Run(() => Here("Shop.Secret<T>.Secret.<lambda>"));
    }

    [StackTraceHidden]
    static class Guards
    {
        public static void Check() { }
    }

    static class Tour
    {
        [Obsolete, StackTraceHidden]
        public static void Throw() { }

        static void Max<T>(T value)
        {
            int Plain() => Here("Shop.Tour.Max<T>.Plain");
            int Generic<U>() => Here("Shop.Tour.Max<T>.Generic<U>");
            Here("Shop.Tour.Max<T>");
            Plain();
            Generic<int>();
        }

        static async Task Nest(int count)
        {
            async Task Outer<U>()
            {
                await Task.Yield();
                Here("Shop.Tour.Nest.Outer<U>");
                Run(() => Run(() => Here("Shop.Tour.Nest.<lambda>") + count));
            }
            int Captures() => Here("Shop.Tour.Nest.Captures") + count;
            await Outer<int>();
            Run(Captures);
        }

        static async IAsyncEnumerable<int> Stream()
        {
            await Task.Yield();
            yield return Here("Shop.Tour.Stream");
        }

        // Its first tier records its frame, and is replaced while the loop runs.
        static long Spin()
        {
            long sum = Here("Shop.Tour.Spin");
            for (int i = 0; i < 200_000; i++)
                sum += i;
            return sum + Here("Shop.Tour.Spin");
        }

        [MethodImpl(MethodImplOptions.AggressiveOptimization | MethodImplOptions.NoInlining)]
        static void Optimised(string text)
        {
            Here("Shop.Tour.Optimised");
            if (Math.Max(text.Length, 1) > 1)
                Here("Shop.Tour.Optimised");
#line 7000 "Elsewhere.cs"
            Here("Shop.Tour.Optimised");
#line default
            Here("Shop.Tour.Optimised");
        }

        public static async Task All()
        {
            using (var cart = new Cart())
            {
                _ = cart.Total + cart.Add(1) + cart.Add("") + Cart.Line.Größe();
                ((IEquatable<KeyValuePair<int, Cart>>)cart).Equals(default);
                foreach (int item in (IEnumerable<int>)cart) { }
            }
            Shelf<int, long>.Put();
            await Shelf<int, long>.Row<byte>.Sort(1);
            _ = new Secret<int>();
            Max(1);
            await Nest(1);
            await foreach (int item in Stream()) { }
            Spin();
            Optimised("text");
            Here("Shop.Tour.All");
        }
    }

    static unsafe class Probe
    {
        static readonly FileStream Memory = File.OpenRead("/proc/self/mem");

        public static int Run(Func<int> action) => action();
        public static Task Wait(Func<Task> action) => action();

        static long Word(long address)
        {
            long word = 0;
            try { RandomAccess.Read(Memory.SafeFileHandle, new Span<byte>(&word, 8), Math.Max(address, 0)); }
            catch (IOException) { }
            return word;
        }

        // Looks on the stack for the caller's return address. The header before its code lists the parts of that code,
        // counted from the start of a page.
        static long DebugInfo(StackFrame frame, long* stack)
        {
            for (int i = 0; i < 64; i++)
            {
                long start = stack[i] - frame.GetNativeOffset(), header = Word(start - 8);
                if ((int)Word(header + 32) is > 0 and < 8 && (start - (int)Word(header + 36)) % 4096 == 0)
                    return Word(header);
            }
            return 0;
        }

        // Prints "KIND ROW OFFSET IL_OFFSET DEBUG_INFO LINE FILE NAME" for the caller, and for the frames of the
        // core library below it.
        [MethodImpl(MethodImplOptions.NoInlining)]
        public static int Here(string name, [CallerLineNumber] int line = 0, [CallerFilePath] string path = "")
        {
            long mark = 0;
            StackFrame[] frames = new StackTrace(1).GetFrames();
            Print("own", frames[0], $"{DebugInfo(frames[0], &mark)} {line} {Path.GetFileName(path)} {name}");
            foreach (StackFrame frame in frames)
                if (frame.GetMethod() is { ContainsGenericParameters: false } method &&
                    method.Module == typeof(object).Module && frame.GetILOffset() >= 0)
                    Print("core", frame, $"0 0 - {method.DeclaringType.Name}.{method.Name}");
            return 0;
        }

        static void Print(string kind, StackFrame frame, string rest) => Console.WriteLine(
            $"{kind} {frame.GetMethod().MetadataToken & 0xffffff} {frame.GetNativeOffset()} " +
            $"{frame.GetILOffset()} {rest}");
    }
}
