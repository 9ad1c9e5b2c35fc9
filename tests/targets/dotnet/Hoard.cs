// Fills its heap as each argument says, and then as each line of its input does. It answers each with "done".
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

#pragma warning disable CS0414, CS0649 // only a debugger reads them

namespace Shop;

class Node(int number, Node next) { public int Number = number; public Node Next = next; }
class Tail() : Node(0, null);
class Session { public byte[] Buffer = new byte[1000]; public string User { get; set; } = "ann"; }
class Growing;
class Filler(long number) { public long Number = number; public long Twice = 2 * number; }

// One class for each way to be held.
class ByStatic;
class ByStructStatic;
class ByGenericStatic;
class ByThreadStatic;
class ByStrongHandle;
class ByWeakHandle;
class ByDependentHandle;
class ByStructArray;
class ByGrid;
class ByLocal;
class ByArgument;
class ByStructLocal;
class ByRefLocal { public int Inside; }
class BySpinner { public volatile int Turns; }
class ByFilter;
class ByDeepStack;
class ByTwo;
class ByLoader;
class Blocker { ~Blocker() { Program.Arrived.Release(); Thread.Sleep(-1); } }
class ByFinalizer { ~ByFinalizer() { } }

struct Pair { public long Key; public object First; public double Weight; public object Second; }
enum Colour : short { Red, Green = 7 }
class Entity { public long Id = -5; }
class Order : Entity
{
    public bool Paid = true;
    public char Grade = 'A';
    public byte Count = 200;
    public double Total = 19.99;
    public float Rate = 0.1f;
    public Colour Colour = Colour.Green;
    public string Note { get; } = "für Zoë";
    public Pair Pair = new() { Key = 3, Second = "two" };
    public int[,] Grid = { { 1, 2, 3 }, { 4, 5, 6 } };
    public List<string> Lines = ["tea"];
    public Order Previous = null;
}

class PaymentDeclined(string message, Exception inner) : Exception(message, inner);
static class Shelf<T> { public static object Item; }

static class Program
{
    public static readonly SemaphoreSlim Arrived = new(0);
    static readonly ConditionalWeakTable<object, object> notes = new();
    static readonly List<object> kept = [];
    static readonly Dictionary<int, Session> sessions = [];
    static readonly TaskCompletionSource<int> never = new();
    static object single, key, first, second;
    static Pair pair;
    static Pair[] pairs;
    static object[,] grid;
    static Node list;
    static Filler[] fillers;
    [ThreadStatic] static object own;

    static void Start(string name, ThreadStart work)
    {
        new Thread(work, 64 << 20) { Name = name, IsBackground = true }.Start();
        Arrived.Wait();
    }

    [MethodImpl(NoInlining)]
    static bool Park()
    {
        Arrived.Release();
        Thread.Sleep(-1);
        return true;
    }

    [MethodImpl(NoInlining)]
    static void Hold(ByArgument given, int times, string word)
    {
        var local = new ByLocal();
        var both = new Pair { Key = 42, Weight = 1.5, Second = new ByStructLocal() };
        ref int inside = ref new ByRefLocal().Inside;
        var colour = Colour.Green;
        Park(); // hold
        inside += times + (int)colour;
        kept.AddRange([given, local, both, word]);
    }

    [MethodImpl(NoInlining)]
    static void Spin(BySpinner spinner)
    {
        while (true)
            if (spinner.Turns++ == 0)
                Arrived.Release();
    }

    [MethodImpl(NoInlining | NoOptimization)]
    static void Throw()
    {
        var held = new ByFilter();
        if (kept != null)
            throw new InvalidOperationException("in flight");
        GC.KeepAlive(held);
    }

    [MethodImpl(NoInlining)]
    static int Descend(int depth, object held)
    {
        int below = depth == 0 ? Park().GetHashCode() : Descend(depth - 1, null);
        GC.KeepAlive(held);
        return below + 1;
    }

    [MethodImpl(NoInlining)] static void Drop<T>() where T : new() => new T();

    // An instance keeps its type loaded, and so the type's static fields alive.
    static object MakeUnloadable()
    {
        var type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Plugin"), AssemblyBuilderAccess.RunAndCollect)
            .DefineDynamicModule("Plugin").DefineType("Plugin.Widget", TypeAttributes.Public);
        type.DefineField("State", typeof(object), FieldAttributes.Public | FieldAttributes.Static);
        var made = type.CreateType();
        made.GetField("State").SetValue(null, new ByLoader());
        return Activator.CreateInstance(made);
    }

    static void Roots()
    {
        single = new ByStatic();
        pair.Second = new ByStructStatic();
        Shelf<int>.Item = new ByGenericStatic();
        GCHandle.Alloc(new ByStrongHandle());
        notes.Add(key = new object(), new ByDependentHandle());
        (pairs = new Pair[9])[7].Second = new ByStructArray();
        (grid = new object[2, 3])[1, 2] = new ByGrid();
        first = new ByTwo();
        second = new List<object> { first };
        kept.Add(MakeUnloadable());
        Start("owner", () => { own = new ByThreadStatic(); Park(); });
        Start("holder", () => Hold(new ByArgument(), 3, "three"));
        Start("filter", () => { try { Throw(); } catch (Exception) when (Park()) { } });
        Start("deep", () => Descend(20000, new ByDeepStack()));
        Drop<Blocker>();
        GC.Collect();
        Arrived.Wait();
        Drop<ByFinalizer>();
        GC.Collect();
        var dropper = new Thread(() => GCHandle.Alloc(new ByWeakHandle(), GCHandleType.Weak));
        dropper.Start();
        dropper.Join();
    }

    [MethodImpl(NoInlining)]
    static void Charge(int order)
    {
        try {
            throw new TimeoutException("no answer"); // ask
        } catch (TimeoutException cause) {
            throw new PaymentDeclined($"order {order}", cause); // decline
        }
    }

    static async Task<int> AskBank<T>(T what)
    {
        await Task.Yield();
        Arrived.Release();
        return await never.Task.ConfigureAwait(false); // bank
    }

    static async ValueTask Pay() => await Task.WhenAll(AskBank("card"), Task.CompletedTask); // pay

    static async Task Handle()
    {
        await Task.Delay(1);
        await Pay(); // handle
    }

    static void Churn(int size)
    {
        Arrived.Release();
        for (var recent = new object[64]; ;)
            for (int i = 0; i < recent.Length; i++)
                recent[i] = new byte[size + i];
    }

    static unsafe void Corrupt()
    {
        object victim = fillers[fillers.Length / 2];
        **(long**)Unsafe.AsPointer(ref victim) = 0x1234567;
    }

    static void Obey(string order)
    {
        var words = order.Split(' ');
        int count = words.Length > 1 ? int.Parse(words[1]) : 0;
        var numbers = Enumerable.Range(0, count);
        switch (words[0]) {
        case "roots": Roots(); break;
        case "order": kept.Add(new Order()); break;
        case "tail": list = new Tail(); break;
        case "nodes": foreach (int i in numbers) list = new Node(i, list); break;
        case "sessions": foreach (int i in numbers) sessions[sessions.Count] = new Session(); break;
        case "handles": foreach (int i in numbers) GCHandle.Alloc(new Session()); break;
        case "large": foreach (int i in numbers) kept.Add(new long[20000]); break;
        case "pinned": foreach (int i in numbers) kept.Add(GC.AllocateArray<ushort>(100, pinned: true)); break;
        case "fillers": fillers = numbers.Select(i => new Filler(i)).ToArray(); break;
        case "thin": fillers = fillers.Where(filler => filler.Number % 2 == 1).ToArray(); break;
        case "collect": GC.Collect(2, GCCollectionMode.Forced, true, true); break;
        case "corrupt": Corrupt(); break;
        case "spin": Start("spinner", () => Spin(new BySpinner())); break;
        case "churn": Start("churner", () => Churn(count)); break;
        case "grow": Start("grower", () => { for (Arrived.Release(); ; Thread.Sleep(1)) kept.Add(new Growing()); }); break;
        case "charge": foreach (int i in numbers) try { Charge(i); } catch (Exception e) { kept.Add(e); } break;
        case "await": foreach (int i in numbers) { kept.Add(Handle()); Arrived.Wait(); } break;
        default: throw new ArgumentException(order);
        }
    }

    static void Main(string[] orders)
    {
        Array.ForEach(orders, Obey);
        Console.WriteLine("ready");
        while (Console.ReadLine() is string order) {
            Obey(order);
            Console.WriteLine("done");
        }
    }
}
