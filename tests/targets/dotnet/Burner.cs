// Burns CPU in every kind of code that the runtime has, with a thread for each kind that an argument names.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

public static unsafe class Work
{
    public static volatile uint Sink;

    [DllImport("interop")] public static extern void native_burn(uint rounds);
    [DllImport("interop")] static extern void native_call_back(delegate* unmanaged<uint, void> callback, uint rounds);

    // Without a frame pointer once it is optimised. Each caller adds to the sink last, so that no call is a tail call.
    [MethodImpl(NoInlining)]
    public static uint Spin(uint rounds)
    {
        uint value = Sink;
        for (uint i = 0; i < rounds; i++)
            value = value * 1664525 + 1013904223;
        return value;
    }

    [MethodImpl(NoInlining)] static void Half() => Sink += Spin(50_000);
    [MethodImpl(NoInlining)] static void Third() => Sink += Spin(30_000);
    [MethodImpl(NoInlining)] static void Fifth() => Sink += Spin(20_000);

    [MethodImpl(NoInlining)]
    public static void Split()
    {
        Half();
        Third();
        Fifth();
        Sink++;
    }

    [UnmanagedCallersOnly]
    static void CalledBack(uint rounds)
    {
        native_burn(rounds);
        Sink++;
    }

    [MethodImpl(NoInlining)]
    public static void Interop()
    {
        native_call_back(&CalledBack, 100_000);
        Sink++;
    }

    // Most of its time goes to prologs, epilogs and the stubs of interface calls.
    [MethodImpl(NoInlining)]
    public static void Calls(IStep[] steps)
    {
        for (int i = 0; i < 10_000; i++)
            Sink += steps[i % steps.Length].Take(i);
    }

    [MethodImpl(NoInlining)]
    public static void Scratch(int size)
    {
        Span<uint> scratch = stackalloc uint[size];
        scratch[size - 1] = Spin(100_000);
        Sink += scratch[size - 1];
    }

    [MethodImpl(NoInlining)]
    public static void Recover(uint rounds)
    {
        try {
            Refuse();
        } catch (InvalidOperationException) {
            Sink += Spin(rounds);
        }
    }

    [MethodImpl(NoInlining)] static void Refuse() => throw new InvalidOperationException();

    // It is called once, so only on-stack replacement optimises it.
    [MethodImpl(NoInlining)]
    public static void Endless()
    {
        for (;;)
            Sink += Spin(1000);
    }
}

public interface IStep { uint Take(int value); }

public class Step<T> : IStep
{
    [MethodImpl(NoInlining)] public uint Take(int value) => Leaf(value) + Leaf(value + 1);
    [MethodImpl(NoInlining)] static uint Leaf(int value) => (uint)value;
}

public class Shelf<T>
{
    [MethodImpl(NoInlining)] public void Weigh<U>(U item) => Work.Sink += Work.Spin(50_000);
}

public static class Program
{
    [MethodImpl(NoInlining)]
    static async Task PayAsync()
    {
        await Task.Yield();
        Work.Sink += Work.Spin(1_000_000);
    }

    [MethodImpl(NoInlining)]
    static void Sort(List<string> words)
    {
        var copy = words.ToArray();
        Array.Sort(copy, [MethodImpl(NoInlining)] (a, b) => (int)(Work.Spin(200) & 0) + string.CompareOrdinal(a, b));
        Work.Sink++;
    }

    static void EmitCall(ILGenerator code, MethodInfo callee, int rounds)
    {
        code.Emit(OpCodes.Ldc_I4, rounds);
        code.Emit(OpCodes.Call, callee);
        code.Emit(OpCodes.Stsfld, typeof(Work).GetField("Sink"));
        code.Emit(OpCodes.Ret);
    }

    static Action Dynamic(string name, string callee)
    {
        var method = new DynamicMethod(name, null, null, typeof(Program).Module, true);
        EmitCall(method.GetILGenerator(), typeof(Program).GetMethod(callee), 1_000_000);
        return method.CreateDelegate<Action>();
    }

    static Action Emitted()
    {
        var type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Proxies"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Proxies").DefineType("Proxies.CartProxy", TypeAttributes.Public);
        var method = type.DefineMethod("Forward", MethodAttributes.Public | MethodAttributes.Static);
        EmitCall(method.GetILGenerator(), typeof(Program).GetMethod("Left"), 1_000_000);
        return type.CreateType().GetMethod("Forward").CreateDelegate<Action>();
    }

    [MethodImpl(NoInlining)] public static uint Left(uint rounds) => Work.Spin(rounds) + 1;

    [MethodImpl(NoInlining)]
    public static uint Right(uint rounds)
    {
        Work.native_burn(rounds);
        return 1;
    }

    [MethodImpl(NoInlining)] public static void PlugLeft() => Work.Sink += Left(1_000_000);
    [MethodImpl(NoInlining)] public static void PlugRight() => Work.Sink += Right(1_000_000);

    [MethodImpl(NoInlining)]
    static void Repeat(Action action, int times)
    {
        for (int i = 0; i < times; i++)
            action();
    }

    // Runs a method of a second copy of this assembly, which was never a file, and unloads that.
    [MethodImpl(NoInlining)]
    static void Plug(byte[] image, string method, int times)
    {
        var context = new AssemblyLoadContext(null, isCollectible: true);
        context.ResolvingUnmanagedDll += (_, _) => NativeLibrary.Load(AppContext.BaseDirectory + "libinterop.so");
        var type = context.LoadFromStream(new MemoryStream(image)).GetType("Shop.Program");
        Repeat(type.GetMethod(method).CreateDelegate<Action>(), times);
        context.Unload();
    }

    // Code that takes turns at the same addresses. What it calls tells which it was.
    static Action Churn(Action<string, int> run)
    {
        var random = new Random(1);
        return () => {
            run(random.Next(2) == 0 ? "Left" : "Right", random.Next(4) == 0 ? 500 : 20);
            for (int i = 0; i < 3; i++) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        };
    }

    static Action Choose(string kind)
    {
        var words = Enumerable.Range(0, 500).Select(i => (i * 7919 % 500).ToString()).ToList();
        IStep[] steps = { new Step<int>(), new Step<long>(), new Step<byte>(), new Step<short>(), new Step<char>() };
        byte[] Image() => File.ReadAllBytes(typeof(Program).Assembly.Location);
        int made = 0;
        return kind switch {
            "split" => Work.Split,
            "interop" => Work.Interop,
            "calls" => () => Work.Calls(steps),
            "scratch" => () => Work.Scratch(words.Count),
            "recover" => () => Work.Recover(3_000_000),
            "storm" => () => Work.Recover(0),
            "endless" => Work.Endless,
            "generics" => () => { new Shelf<string>().Weigh(1); new Shelf<int>().Weigh("one"); },
            "async" => () => PayAsync().Wait(),
            "sort" => () => Sort(words),
            "dynamic" => Dynamic("PriceRule", "Left"),
            "emitted" => Emitted(),
            "plugged" => () => Plug(Image(), "PlugLeft", int.MaxValue),
            "dynamic-churn" => Churn((side, times) => Repeat(Dynamic($"Rule{side}{made++}", side), times)),
            "plugged-churn" => Churn((side, times) => Plug(Image(), "Plug" + side, times)),
            _ => throw new ArgumentException(kind),
        };
    }

    // The process ends before the agent gets to look at these samples.
    [MethodImpl(NoInlining)] static void Farewell() => Work.Sink += Work.Spin(10_000_000);

    // It ends at the first line of input.
    static void Main(string[] kinds)
    {
        foreach (var kind in kinds) {
            var work = Choose(kind);
            new Thread(() => { for (;;) Repeat(work, 1000); }) { Name = kind, IsBackground = true }.Start();
        }
        Console.WriteLine("ready");
        Console.ReadLine();
        Farewell();
    }
}
