import {
  Button,
  Group,
  Menu,
  Text,
  UnstyledButton,
  useComputedColorScheme,
  useMantineColorScheme,
} from "@mantine/core";
import { IconArrowUpRight, IconChevronDown, IconKey, IconLogout, IconMoon, IconSun } from "@tabler/icons-react";
import { Link } from "wouter";
import { ApiError, http } from "@/api/client";
import { useCan, useSession } from "@/api/session";
import { showDialog } from "@/ui/Dialog";
import { IconButton } from "@/ui/IconButton";
import { tellFailure } from "@/ui/tell";
import logo from "./logo.svg";
import { PAGES, type Page } from "./pages";
import { SearchBox } from "./SearchBox";
import classes from "./Shell.module.css";
import { TokensDialog } from "./TokensDialog";

const leave = () => location.assign("/sign-in");
/** A session that has ended by itself is refused, and is over all the same. */
const signOut = () =>
  http
    .DELETE("/api/session")
    .then(leave, (error) => (error instanceof ApiError && error.status === 401 ? leave() : tellFailure(error)));

export function Header({ current }: { current?: Page }) {
  const session = useSession().data;
  const can = useCan();
  const isDark = useComputedColorScheme("light", { getInitialValueInEffect: false }) === "dark";
  const { setColorScheme } = useMantineColorScheme();
  const listed = PAGES.filter((page) => page.title && can(page.role));
  return (
    <header className={`bar ${classes.header}`}>
      <img src={logo} alt="tod" width={22} height={22} />
      <Text fw={600} maw={180} mr="sm" truncate>
        {session?.project}
      </Text>
      <Group component="nav" aria-label="Pages" gap={2} wrap="nowrap" flex={1}>
        {listed
          .filter((page) => !page.isRare)
          .map((page) => (
            <Link
              key={page.path}
              href={page.path}
              className={classes.link}
              aria-current={page === current ? "page" : undefined}
            >
              {page.title}
            </Link>
          ))}
        <Menu position="bottom-start" returnFocus={false}>
          <Menu.Target>
            <UnstyledButton
              aria-label="More pages"
              className={classes.link}
              fz="inherit"
              aria-current={current?.isRare ? "page" : undefined}
            >
              {(current?.isRare && current.title) || "More"}{" "}
              <IconChevronDown style={{ width: 13, height: 13, verticalAlign: -2 }} />
            </UnstyledButton>
          </Menu.Target>
          <Menu.Dropdown>
            {listed
              .filter((page) => page.isRare)
              .map((page) => (
                <Menu.Item key={page.path} component={Link} href={page.path}>
                  {page.title}
                </Menu.Item>
              ))}
          </Menu.Dropdown>
        </Menu>
      </Group>
      <SearchBox />
      {session?.dagster && can("reader") && (
        <a href="/dagster/" target="_blank" rel="noreferrer" className={classes.link}>
          Dagster <IconArrowUpRight style={{ width: 13, height: 13, verticalAlign: -2 }} />
        </a>
      )}
      <IconButton
        label={isDark ? "Switch to light" : "Switch to dark"}
        icon={isDark ? IconSun : IconMoon}
        onClick={() => setColorScheme(isDark ? "light" : "dark")}
      />
      <Menu position="bottom-end" returnFocus={false}>
        <Menu.Target>
          <Button
            flex="none"
            variant="subtle"
            color="gray"
            c="var(--mantine-color-text)"
            px={8}
            rightSection={<IconChevronDown />}
          >
            {session?.name}
          </Button>
        </Menu.Target>
        <Menu.Dropdown>
          <Menu.Label>Signed in as {session?.role}</Menu.Label>
          {session && session.name !== "owner" && (
            <Menu.Item leftSection={<IconKey />} onClick={() => showDialog(TokensDialog, { name: session.name })}>
              API tokens
            </Menu.Item>
          )}
          <Menu.Item leftSection={<IconLogout />} onClick={signOut}>
            Sign out
          </Menu.Item>
        </Menu.Dropdown>
      </Menu>
    </header>
  );
}
