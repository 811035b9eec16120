export async function* objectStore() {}
