import { useQuery } from "@tanstack/react-query";
import { listing } from "./lines";

/** Whether an address's connection holds files rather than tables. Undefined if there is no such connection. */
export function useHoldsFiles() {
  const connections = useQuery(listing("")).data;
  return (address: string) => connections?.find((each) => each.address === address.split("/")[0])?.holds_files;
}
