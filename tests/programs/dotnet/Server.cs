// An ASP.NET Core server that renders an order as JSON. It prints its port.
using System;
using System.Linq;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
var application = builder.Build();
application.Urls.Add("http://127.0.0.1:0");
application.MapGet("/orders/{id}", async (int id, int items) => {
    await Task.Yield();
    return Enumerable.Range(0, items).Select(it => new { id, name = $"item {it}", price = it * 1.25 }).OrderBy(it => -it.price).ToList();
});
application.Start();
Console.WriteLine($"port {new Uri(application.Urls.First()).Port}");
application.WaitForShutdown();
