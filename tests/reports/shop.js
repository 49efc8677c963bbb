// The shop of docs/leaks.md in JavaScript.
const carts = new Map();

function openSession(customer) {
    carts.set("cart:" + customer, Buffer.alloc(2000));
}

function closeSession(customer) {
    carts.delete(customer);
}

function serve(customer) {
    openSession(customer);
    closeSession(customer);
    console.log(customer.length);
}

require("readline").createInterface({ input: process.stdin }).on("line", serve);
