// Five buyers race for three seats. Each counts the bookings and adds its own, and no seat is sold twice.
import { Lakegate } from "lakegate";

const SEATS = 3;
const schema = "flight string, buyer string";
const bookings = await new Lakegate().createTable("node.bookings", { schema, ifNotExists: true });

const book = (buyer) =>
  bookings.transaction(async (transaction) => {
    const taken = await transaction.rows({ where: "flight = 'LG1'" });
    if (taken.length < SEATS) transaction.append([{ flight: "LG1", buyer }]);
  });

await Promise.all(["a", "b", "c", "d", "e"].map(book));
console.log(`${(await bookings.rows()).length} of ${SEATS} seats are booked`);
